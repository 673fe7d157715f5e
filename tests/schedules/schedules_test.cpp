// The scenarios. The stream holds four segments of three usual entries; see actor.hpp for the calls
// and what is checked of each, and explore.hpp for how they are run.
#include <gtest/gtest.h>

#include "schedules/explore.hpp"

namespace shmq::test {
namespace {

constexpr Who alice{'a'};
constexpr Who bob{'b'};
constexpr Who carol{'c'};
constexpr Who newcomer{'n', 1};

void with_group(Actor& actor) { actor.open_group(); }

void full(Actor& actor) {
  for (int segment = 0; segment < 4; ++segment) actor.add(Wait::no, 3);
}

void full_and_taken(Actor& actor) {
  actor.open_group();
  full(actor);
  actor.take(alice, 12);
}

void full_and_consumed(Actor& actor) {
  actor.open_group();
  full(actor);
  actor.consume(alice, 12);
}

void one_taken(Actor& actor) {
  actor.open_group();
  actor.add_each(3);
  actor.take(alice, 1);
}

void add_one(Actor& actor) { actor.add(); }
void add_waiting(Actor& actor) { actor.add(Wait::yes); }
void read_waiting(Actor& actor) { actor.read(4, Wait::yes); }

void lap(Actor& actor) {
  for (int segment = 0; segment < 6; ++segment) actor.add(Wait::no, 3);
}

Script take_waiting(Who who) {
  return [who](Actor& actor) { actor.take(who, 1, Wait::yes); };
}

TEST(Races, RecyclerSparesANewGroup) {
  explore_race({.prepare = full_and_consumed, .scripts = {add_one, [](Actor& actor) {
                                                            actor.open_group(newcomer.group);
                                                            actor.take(newcomer, 1);
                                                          }}});
}

TEST(Races, NewGroupStartsAfterWhatWasRecycled) {
  const Script create = [](Actor& actor) { actor.open_group(newcomer.group); };
  explore_race({.prepare = full_and_consumed, .scripts = {create, lap}});
}

TEST(Races, RecyclerSparesARewoundGroup) {
  const Script rewind = [](Actor& actor) { actor.seek(From::oldest); };
  explore_race({.prepare = full_and_consumed, .scripts = {add_one, rewind}});
}

TEST(Races, RecyclerObeysANewPolicy) {
  const Script keep_all = [](Actor& actor) { actor.set_policy(Policy::keep_all); };
  explore_race({Policy::drop_oldest, full, {add_one, keep_all}});
}

TEST(Races, OneBatchWakesEveryConsumerThatItFeeds) {
  const Script add_three = [](Actor& actor) { actor.add(Wait::no, 3); };
  explore_race({.prepare = with_group,
                .scripts = {take_waiting(alice), take_waiting(bob), read_waiting,
                            take_waiting(carol), add_three}},
               4);
}

TEST(Races, WakerStrandsNoSleeper) {
  explore_race({.prepare = with_group,
                .scripts = {take_waiting(alice), add_one, take_waiting(bob), add_one}},
               1);
}

TEST(Races, WakerHidesNoNewSleeper) {
  const Script add_twice = [](Actor& actor) { actor.add_each(2); };
  explore_race(
      {.prepare = with_group, .scripts = {take_waiting(alice), add_twice, take_waiting(bob)}}, 1);
}

TEST(Races, ConsumerFallingAsleepIsWoken) {
  explore_race({.prepare = with_group,
                .scripts = {take_waiting(alice), take_waiting(bob),
                            [](Actor& actor) { actor.add(Wait::no, 2); }}});
}

TEST(Races, ReaderFallingAsleepIsWoken) { explore_race({.scripts = {read_waiting, add_one}}); }

TEST(Races, SelectorWithIdleMembersIsWoken) {
  const Script prepare = [](Actor& actor) { actor.open_group(), actor.store().stream("quiet"); };
  const Script select = [](Actor& actor) { actor.select(alice, true); };
  explore_race({.prepare = prepare, .scripts = {select, add_one}});
  explore_race({.prepare = prepare, .scripts = {select, add_one}}, 1);
}

TEST(Races, WriterFallingAsleepIsWoken) {
  const Script release = [](Actor& actor) { actor.trim_to_length(9); };
  explore_race({Policy::keep_all, full, {add_waiting, release}});
}

TEST(Races, LastAckOfASegmentWakesTheWriter) {
  explore_race({.prepare = full_and_taken,
                .scripts = {add_waiting,
                            [](Actor& actor) {
                              actor.ack({0, 1});
                            },
                            [](Actor& actor) { actor.ack({2}); }}},
               1);
}

TEST(Races, DeliveryToADeletedConsumerHasNoOtherOwner) {
  const Script replace_alice = [](Actor& actor) {
    actor.delete_consumer(alice);
    actor.ack({2}, bob);  // Admits Bob to the place that Alice had.
    actor.pending();
  };
  explore_race({.prepare = one_taken,
                .scripts = {[](Actor& actor) { actor.take(alice, 1); }, replace_alice}});
}

TEST(Races, ClaimByADeletedConsumerLosesNothing) {
  const Script delete_bob = [](Actor& actor) {
    actor.delete_consumer(bob);
    actor.pending();
  };
  explore_race(
      {.prepare = one_taken, .scripts = {[](Actor& actor) { actor.claim(bob, {0}); }, delete_bob}});
}

TEST(Races, AckOutlastsTheDeletionOfItsOwner) {
  explore_race({.prepare = one_taken,
                .scripts = {[](Actor& actor) { actor.ack({0}, bob); },
                            [](Actor& actor) { actor.delete_consumer(alice); }}});
}

TEST(Races, PausedDeleterCountsWhatWasGivenUp) {
  const Script delete_alice = [](Actor& actor) { actor.delete_consumer(alice); };
  const Script rejoin_and_leave = [](Actor& actor) {
    actor.take(alice, 1);
    actor.delete_consumer(alice);
  };
  explore_race({.prepare = one_taken, .scripts = {delete_alice, rejoin_and_leave}});
}

TEST(Races, RivalConsumersShareNoEntry) {
  explore_race({.prepare = one_taken,
                .scripts = {[](Actor& actor) { actor.take(bob, 1); },
                            [](Actor& actor) {
                              actor.claim(carol, {0});
                              actor.consume(carol, 1);
                            }}});
}

TEST(Races, ListingShowsNoHalfOfAClaim) {
  const Script recorded = [](Actor& actor) {
    one_taken(actor);
    actor.take(alice, 1);
  };
  explore_race({.prepare = recorded,
                .scripts = {[](Actor& actor) { actor.pending(); },
                            [](Actor& actor) { actor.claim(bob, {0}); }}});
}

TEST(Races, ListingKeepsAnEntryWhoseLastOwnerIsDeleted) {
  explore_race({.prepare = one_taken,
                .scripts = {[](Actor& actor) { actor.pending(); },
                            [](Actor& actor) {
                              actor.claim(bob, {0});
                              actor.delete_consumer(alice);
                            }}});
}

void all_consumed_but_the_first(Actor& actor) {
  full_and_taken(actor);
  actor.ack({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
}

// The checks on "full" allow none of these adds to fail.
TEST(Races, OnePendingEntryHoldsOneSegment) {
  const Script go_round = [](Actor& actor) {
    for (int segment = 0; segment < 5; ++segment) {
      actor.add(Wait::no, 3);
      actor.consume(bob, 4);
    }
  };
  explore_race({.prepare = all_consumed_but_the_first, .scripts = {add_one, go_round}});
}

TEST(Races, TrimCountsAroundAGap) {
  const Script trim = [](Actor& actor) { actor.trim_before(2); };
  explore_race({.prepare = all_consumed_but_the_first, .scripts = {trim, add_one}});
}

TEST(Races, NoAddSucceedsUnseenInADestroyedStream) {
  const Script add_across_a_seal = [](Actor& actor) { actor.add_each(2); };
  explore_race({.prepare = [](Actor& actor) { actor.add_each(2); },
                .scripts = {add_across_a_seal, &Actor::destroy}});
}

TEST(Races, DestroyingAStreamWakesItsSleepers) {
  explore_race({.prepare = with_group,
                .scripts = {read_waiting, take_waiting(alice), &Actor::destroy, add_one}},
               2);
}

TEST(Races, ReadersSeeWholeEntriesInOneOrder) {
  const Script add_across_a_seal = [](Actor& actor) { actor.add_each(2); };
  explore_race({.prepare = [](Actor& actor) { actor.add_each(2); },
                .scripts = {add_across_a_seal, [](Actor& actor) {
                              actor.range();
                              actor.add();
                              actor.range(true);
                            }}});
}

TEST(Races, RivalWritersBothOpenASegment) {
  explore_race({.prepare = [](Actor& actor) { actor.add_each(3); }, .scripts = {add_one, add_one}});
}

TEST(Races, LappedReaderKeepsItsBatch) {
  explore_race({Policy::drop_oldest, full, {[](Actor& actor) { actor.read(5); }, lap}});
}

TEST(Races, LappedProducerWritesInNoReusedSegment) {
  const Script produce = [](Actor& actor) {
    actor.become_producer();
    actor.add_each(2);
  };
  explore_race(
      {Policy::drop_oldest, add_one, {produce, [](Actor& actor) { lap(actor), actor.range(); }}});
}

TEST(Races, ProducersThatReserveAheadKeepOneOrder) {
  const Script produce = [](Actor& actor) {
    actor.become_producer();
    actor.add(Wait::no, 8, 16);
    actor.add_each(3, 16);
  };
  explore_race({.scripts = {produce, produce}});
}

TEST(Races, LappedWriterCommitsInPlace) {
  explore_race({Policy::drop_oldest, add_one, {[](Actor& actor) { actor.add_in_place(); }, lap}});
}

// A kind of call with random arguments, and how often it comes up.
struct Move {
  unsigned weight;
  void (*make)(Actor&, Random&);
};
using Moves = std::vector<Move>;

Wait any_wait(Random& random) { return random.below(3) == 0 ? Wait::yes : Wait::no; }
From any_start(Random& random) { return random.below(3) == 0 ? From::now : From::oldest; }
std::size_t any_size(Random& random) {
  return random.below(3) == 0 ? 16 + random.below(900) : 1200;
}

Who anyone(Random& random) {
  const auto name = static_cast<char>('a' + random.below(3));
  return {name, 0};
}

Key recent_key(const Actor& actor, Random& random) {
  return static_cast<Key>(actor.keys_so_far() -
                          std::min<unsigned>(actor.keys_so_far(), random.below(12)));
}

// Arguments are drawn in braces or one to a statement, where their order is defined.
void add_any(Actor& actor, Random& random) {
  const Wait wait = any_wait(random);
  const std::size_t size = any_size(random);
  const unsigned count = random.below(4);
  count == 0 ? actor.add_in_place(wait, size) : actor.add(wait, count, size);
}

void take_any(Actor& actor, Random& random) {
  const Who who = anyone(random);
  const Wait wait = any_wait(random);
  const unsigned count = 1 + random.below(5);
  const unsigned kind = random.below(8);
  const std::vector<Key> keys = actor.take(who, count, wait, kind != 0);
  if (kind > 2) actor.ack(keys, who);
}

const Moves writing{{8, add_any}};

const Moves reading{{4,
                     [](Actor& actor, Random& random) {
                       const unsigned count = 1 + random.below(6);
                       actor.read(count, any_wait(random));
                     }},
                    {1, [](Actor& actor, Random& random) { actor.open_reader(any_start(random)); }},
                    {2, [](Actor& actor, Random& random) { actor.range(random.below(2) == 0); }},
                    {1, [](Actor& actor, Random&) { actor.length(); }}};

const Moves trimming{
    {1, [](Actor& actor, Random& random) { actor.trim_to_length(random.below(10)); }},
    {1, [](Actor& actor, Random& random) { actor.trim_before(recent_key(actor, random)); }}};

const Moves repeating{
    {6, [](Actor& actor, Random& random) { actor.add_with_token(random.below(max_tokens)); }}};

const Moves removing{
    {4, [](Actor& actor, Random& random) { actor.remove(recent_key(actor, random)); }}};

const Moves consuming{{8, take_any},
                      {1, [](Actor& actor, Random& random) { actor.select(anyone(random)); }}};

const Moves acking_and_claiming{
    {2,
     [](Actor& actor, Random&) {
       std::vector<Key> keys = actor.pending();
       keys.resize(std::min<std::size_t>(keys.size(), 5));  // The search tries their subsets.
       actor.ack(keys);
     }},
    {2, [](Actor& actor, Random& random) { actor.ack({recent_key(actor, random)}); }},
    {3,
     [](Actor& actor, Random& random) {
       const Key key = recent_key(actor, random);
       actor.claim(anyone(random), {key, static_cast<Key>(key + 1)});
     }},
    {1, [](Actor& actor, Random& random) { actor.read_pending(anyone(random)); }}};

const Moves administering{
    {2, [](Actor& actor, Random& random) { actor.seek(any_start(random)); }},
    {2, [](Actor& actor, Random& random) { actor.delete_consumer(anyone(random)); }},
    {1, [](Actor& actor, Random& random) {
       actor.open_group(newcomer.group, any_start(random));
       actor.consume(newcomer, 6);
     }}};

Script random_script(const std::vector<Moves>& kinds, unsigned length, std::uint64_t seed) {
  Moves deck;
  for (const Moves& kind : kinds) {
    for (const Move& move : kind) deck.insert(deck.end(), move.weight, move);
  }
  return [deck, length, seed](Actor& actor) {
    Random random(seed);
    for (unsigned made = 0; made < length; ++made)
      deck[random.below(deck.size())].make(actor, random);
  };
}

/// Two to four processes each make a few of these calls, after a few more have been made in turn.
void explore_mix(unsigned runs, Policy policy, const Script& prepare,
                 const std::vector<Moves>& kinds) {
  explore_randomly(runs, [&](Random& random) {
    const unsigned lead_length = random.below(12);
    const Script lead = random_script(kinds, lead_length, random.next());
    Scenario scenario{policy, [prepare, lead](Actor& actor) {
                        prepare(actor);
                        lead(actor);
                      }};
    for (unsigned count = 2 + random.below(3); count > 0; --count) {
      scenario.scripts.push_back(random_script(kinds, 6, random.next()));
    }
    return scenario;
  });
}

TEST(Histories, StreamThatDropsTheOldest) {
  explore_mix(300, Policy::drop_oldest, add_one, {writing, reading, trimming});
}

TEST(Histories, StreamThatKeepsAll) {
  explore_mix(300, Policy::keep_all, add_one, {writing, reading, trimming, trimming});
}

TEST(Histories, GroupThatFreesRoom) {
  explore_mix(400, Policy::recycle_consumed, with_group, {writing, consuming, acking_and_claiming});
}

TEST(Histories, GroupThatIsOverrun) {
  explore_mix(300, Policy::drop_oldest, with_group,
              {writing, writing, consuming, acking_and_claiming, trimming, administering});
}

TEST(Histories, GroupThatIsAdministered) {
  explore_mix(400, Policy::recycle_consumed, one_taken,
              {writing, consuming, acking_and_claiming, administering, administering});
}

// Enough small entries that whole blocks of delivery states are marked as finished.
TEST(Histories, GroupWithManySmallEntries) {
  const Script prepare = [](Actor& actor) {
    actor.open_group();
    actor.add(Wait::no, 58, 16);
    actor.add(Wait::no, 10, 16);
    actor.consume(alice, 60);
  };
  explore_mix(100, Policy::recycle_consumed, prepare,
              {consuming, acking_and_claiming, administering});
}

TEST(Histories, StreamWithTokens) {
  explore_mix(200, Policy::drop_oldest, add_one, {writing, repeating, reading, trimming});
}

TEST(Histories, GroupWithRemovals) {
  explore_mix(300, Policy::recycle_consumed, with_group,
              {writing, removing, reading, consuming, acking_and_claiming});
}

TEST(Histories, Workers) {
  const Moves working{{6, [](Actor& actor, Random&) { actor.work(); }}};
  explore_mix(150, Policy::recycle_consumed, &Actor::create_workers_group, {working, reading});
}

TEST(Histories, Producers) {
  const Moves producing{
      {3, [](Actor& actor, Random&) { actor.become_producer(), actor.add_each(12, 16); }}};
  explore_mix(100, Policy::drop_oldest, add_one, {writing, producing, reading});
}

TEST(Histories, EverythingAtOnce) {
  explore_mix(400, Policy::recycle_consumed, with_group,
              {writing, writing, reading, trimming, consuming, acking_and_claiming, administering});
}

}  // namespace
}  // namespace shmq::test
