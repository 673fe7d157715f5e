// Groups and waiting at every point. scenario.hpp says what is checked for all.
#include <fcntl.h>
#include <poll.h>

#include "faults/scenario.hpp"
#include "os/file.hpp"

namespace shmq::test {
namespace {

// The World requires that its groups miss nothing.
constexpr Start oldest_left = Start::oldest().ignoring_gone();

TEST(EveryPoint, CreateGroup) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3), w.consume(); },
      .operation = [](Actor& a) { a.stream.create_group("newcomer", oldest_left); },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.stream.find_group("newcomer"), "the group is lost");
            w.stream.group("newcomer", oldest_left);
          },
  });
}

TEST(EveryPoint, CreateGroupWhoseStartHasGone) {
  try_every_point({
      .policy = Policy::drop_oldest,
      .set_up = [](World& w) { fill_ring(w), w.consume(), w.add(segment), w.consume(); },
      .operation = [](Actor& a) { a.stream.create_group("late"); },
      .holds =
          [](World& w) {
            const Group late = w.stream.group("late");
            const Batch rest = late.consumer("c").read({.count = all});
            require(rest.missed() + rest.size() == w.history().size() &&
                        late.info().missed == rest.missed(),
                    "a late group is told wrongly");
          },
  });
}

TEST(EveryPoint, DestroyGroup) {
  try_every_point({
      .policy = Policy::drop_oldest,
      .set_up = [](World& w) { w.add(5), w.stream.group("doomed").consumer("old").read(); },
      .operation = [](Actor& a) { a.stream.destroy_group("doomed"); },
      .holds =
          [](World& w) {
            const bool destroyed_now = w.stream.destroy_group("doomed");
            require(!destroyed_now || !w.victim_finished, "the group is still there");
            const Group next = w.stream.create_group("doomed");
            require(next.pending().empty() && next.consumer_names().empty() &&
                        next.lag() == w.stream.length(),
                    "a new group inherits from the old");
          },
  });
}

TEST(EveryPoint, SeekGroup) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3), w.consume(), w.most_reads = 2; },
      .operation = [](Actor& a) { a.group.seek(oldest_left); },
      .holds =
          [](World& w) {
            std::vector<unsigned> reads;
            for (const World::Fate& fate : w.history()) reads.push_back(fate.reads);
            reads.erase(std::unique(reads.begin(), reads.end()), reads.end());
            const auto replays = std::ranges::count(reads, 2U);
            require(replays == 1 || (replays == 0 && !w.victim_finished),
                    "a rewind did not replay one unbroken run of entries");
          },
  });
}

void create_twin(Actor& actor) {
  actor.journal.answer = actor.group.create_consumer("twin") ? 1 : 0;
}
void create_twin_too(World& world) { world.answer = world.group.create_consumer("twin") ? 1 : 0; }
void require_one_twin(World& world) {
  require(std::ranges::count(world.group.consumer_names(), "twin") == 1, "a name is not unique");
  require(!world.victim_finished || world.answer + world.victim_journal().answer == 1,
          "two creators, or none, were told that they were first");
}

TEST(EveryPoint, CreateConsumer) {
  try_every_point(
      {.operation = create_twin, .meanwhile = create_twin_too, .holds = require_one_twin});
}

TEST(EveryPoint, DeleteConsumer) {
  try_every_point({
      .set_up = [](World& w) { w.add(5), w.waive(w.deliver("other", 3)); },
      .operation = [](Actor& a) { a.group.delete_consumer("other"); },
      .meanwhile =
          [](World& w) {
            const bool exists = std::ranges::count(w.group.consumer_names(), "other") != 0;
            require(w.group.pending().size() == (exists ? 3U : 0U), "a deletion is half done");
          },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.group.create_consumer("other"), "it is still there");
          },
  });
}

// The read records another consumer's last delivery, and then commits twice: once on each side of a
// seal.
TEST(EveryPoint, GroupRead) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 4), w.consume(segment - 4), w.deliver("other", 2); },
      .operation = [](Actor& a) { a.batch = a.consumer.read({.count = 4}); },
      .holds = require_victim_got_some,
  });
}

// A read without acks may lose its entries, so it has a group of its own.
TEST(EveryPoint, GroupReadWithoutAck) {
  static std::optional<Consumer> lossy;
  try_every_point({
      .policy = Policy::drop_oldest,
      .set_up = add_five,
      .prepare = [](Actor& a) { lossy = a.stream.group("lossy").consumer("victim"); },
      .operation =
          [](Actor& a) { a.journal.answer = keys(lossy->read_no_ack({.count = 2})).at(0); },
      .meanwhile =
          [](World& w) {
            w.answer =
                keys(w.stream.group("lossy").consumer("rival").read_no_ack({.count = 1})).at(0);
            require(w.answer == 0 || w.answer == 2, "a read is half done");
          },
      .holds =
          [](World& w) {
            require(w.stream.group("lossy").pending().empty(), "an entry is pending");
            require(!w.victim_finished || w.answer != w.victim_journal().answer,
                    "an entry went to both readers");
          },
  });
}

TEST(EveryPoint, Ack) {
  std::vector<Id> pending;
  try_every_point({
      .set_up = [&](World& w) { w.add(5), w.waive(pending = w.deliver("victim", 2)); },
      .operation = [&](Actor& a) { a.ack(pending[0]), a.ack(pending[1]); },
      .holds =
          [&](World& w) {
            for (const Id id : pending) {
              require(!w.victim_finished || w.fate_of(id).acks == 1, "no ack of ", id, " counted");
            }
          },
  });
}

// The fast path, which acknowledges entries of the last delivery without recording it first.
TEST(EveryPoint, AckWhatWasJustRead) {
  const auto read_two = [](Actor& a) { a.batch = a.consumer.read({.count = 2}); };
  const auto waive_two = [](World& w) {
    w.add(5), w.waive({w.history()[0].id, w.history()[1].id});
  };
  const auto were_read = [](World& w) {
    for (std::size_t index = 0; index < 2 && !w.victim_finished; ++index) {
      World::Fate& fate = w.fate_of(w.history()[index].id);
      fate.found_with_victim = fate.reads == 0;
    }
  };
  try_every_point({.set_up = waive_two,
                   .prepare = read_two,
                   .operation = [](Actor& a) { a.ack(a.batch[0].id()), a.consumer.ack(a.batch); },
                   .holds = were_read});
}

// Whoever claims an entry first makes it too fresh for the other.
TEST(EveryPoint, Claim) {
  std::vector<Id> pending;
  try_every_point({
      .set_up =
          [&](World& w) { w.add(5), pending = w.deliver("other", 2), advance_wall_clock(2h); },
      .operation = [&](Actor& a) { a.batch = a.consumer.claim(pending, 1h); },
      .meanwhile =
          [&](World& w) {
            w.answer = w.consumer.claim(pending, 1h).size();
            for (const PendingEntry& entry : w.group.pending()) {
              require(entry.deliveries == 2 && entry.consumer != "other", "a claim is half done");
            }
          },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.answer + w.victim_journal().receipts.size == 2,
                    "an entry went to both claiming consumers or to neither");
          },
  });
}

TEST(EveryPoint, ReadPending) {
  try_every_point({
      .set_up = [](World& w) { w.add(5), w.deliver("victim", 3); },
      .operation = [](Actor& a) { a.batch = a.consumer.read_pending(); },
  });
}

TEST(EveryPoint, GroupReadWhileDeleted) {
  try_every_point({
      .set_up = add_five,
      .operation = [](Actor& a) { a.batch = a.consumer.read({.count = 2}); },
      .meanwhile = delete_victim,
      .holds = require_victim_got_some,
  });
}

TEST(EveryPoint, ClaimWhileDeleted) {
  std::vector<Id> pending;
  try_every_point({
      .set_up = [&](World& w) { w.add(5), pending = w.deliver("other", 1); },
      .operation = [&](Actor& a) { a.batch = a.consumer.claim(pending); },
      .meanwhile = delete_victim,
  });
}

TEST(EveryPoint, DeleteConsumerThatReads) {
  try_every_point({
      .set_up = [](World& w) { w.add(5), w.waive(w.deliver("other", 1)); },
      .operation = [](Actor& a) { a.group.delete_consumer("other"); },
      .meanwhile =
          [](World& w) {
            w.waive(w.deliver("other", 2));
            require(w.group.pending({.consumer = "other"}).size() >= 2,
                    "a read is given up at once");
          },
  });
}

// Sleeping and waking. No sleep times out here, so a lost wake-up is a stall.

void await_as_reader(Actor& actor) {
  actor.batch = actor.reader.read({.count = 1, .block = forever, .spin = 0s});
}
void await_as_consumer(Actor& actor) {
  actor.batch = actor.consumer.read({.count = 1, .block = forever, .spin = 0s});
}
void await_room(Actor& actor) { actor.add({.block = forever}); }
void add_one(World& world) { world.add(1); }

TEST(EveryPoint, SleepAsReader) {
  try_every_point(
      {.operation = await_as_reader, .wake = add_one, .holds = require_victim_got_some});
}

// The victim has slept longest, and must not swallow the wake-up that the other needs.
void serve_another_sleeper(World& world) {
  world.consume();
  world.start_sleeper(await_as_consumer);
  world.add(1);
  world.join_sleepers();
}

TEST(EveryPoint, SleepAsConsumer) {
  try_every_point({.operation = await_as_consumer,
                   .wake = add_one,
                   .meanwhile = serve_another_sleeper,
                   .holds = require_victim_got_some});
}

TEST(EveryPoint, SleepInASelector) {
  static std::optional<Selector> selector;
  try_every_point({
      .prepare = [](Actor& a) { selector.emplace().add(a.consumer); },
      .operation =
          [](Actor& a) {
            require(selector->wait({.block = forever, .spin = 0s}).size() == 1, "nothing is ready");
            a.batch = a.consumer.read({.count = 1});
            selector.reset();
          },
      .wake = add_one,
      .meanwhile = serve_another_sleeper,
      .holds = require_victim_got_some,
  });
}

TEST(EveryPoint, SleepAsWriter) {
  try_every_point({.set_up = fill_ring,
                   .operation = await_room,
                   .wake = [](World& w) { w.consume(); },
                   .meanwhile = [](World& w) { w.consume(); }});
}

TEST(EveryPoint, WakeReader) {
  try_every_point({
      .set_up = [](World& w) { w.start_sleeper(await_as_reader); },
      .operation = add_staged,
      .meanwhile = [](World& w) { w.add(1), w.join_sleepers(); },
  });
}

TEST(EveryPoint, WakeConsumer) {
  try_every_point({
      .set_up = [](World& w) { w.start_sleeper(await_as_consumer); },
      .operation = add_staged,
      .meanwhile = [](World& w) { w.add(1), w.join_sleepers(); },
  });
}

// Looks at the FIFO itself, since the selector's descriptor is also readable at its tick.
bool has_lit_fifo(const std::filesystem::path& store) {
  const std::filesystem::directory_iterator files(store);
  return std::any_of(begin(files), end(files), [](const std::filesystem::directory_entry& file) {
    if (!file.is_fifo()) return false;
    const os::File fifo(::open(file.path().c_str(), O_RDWR | O_NONBLOCK), file.path());
    pollfd watched{fifo.descriptor(), POLLIN, 0};
    return ::poll(&watched, 1, 0) == 1;
  });
}

// A loop that has been killed leaves a FIFO, which must go with its doorbell.
TEST(EveryPoint, WatchFromAnEventLoop) {
  static std::optional<Selector> selector;
  try_every_point({
      .prepare = [](Actor& a) { selector.emplace().add(a.consumer); },
      .operation =
          [](Actor&) {
            static_cast<void>(selector->descriptor());
            selector->wait({});
            selector.reset();
          },
      .meanwhile = serve_another_sleeper,
  });
}

// With eight quiet members beside it, the consumer has become an idle member.
void try_waking_an_event_loop(int quiet_members) {
  std::optional<Selector> selector;
  try_every_point({
      .set_up =
          [&](World& w) {
            selector.emplace().add(w.consumer);
            for (int member = 0; member < quiet_members; ++member) {
              Reader quiet = w.store.stream("quiet").reader();
              selector->add(quiet);
            }
            static_cast<void>(selector->descriptor());
            for (int wait = 0; wait < 4; ++wait)
              require(selector->wait({}).empty(), "there is work already");
          },
      .operation = add_staged,
      .meanwhile =
          [&](World& w) {
            w.add(1);
            require(has_lit_fifo(w.store.path()), "the event loop was not woken");
            require(selector->wait({}).size() == 1, "the member is not ready");
            selector.reset();
          },
  });
}

TEST(EveryPoint, WakeAnEventLoop) { try_waking_an_event_loop(0); }

TEST(EveryPoint, WakeAnIdleMemberOfAnEventLoop) { try_waking_an_event_loop(8); }

TEST(EveryPoint, WakeWriter) {
  std::vector<Id> last;
  try_every_point({
      .set_up =
          [&](World& w) {
            fill_ring(w), w.consume(segment - 1), w.waive(last = w.deliver("victim", 1));
            w.start_sleeper(await_room);
          },
      .operation = [&](Actor& a) { a.ack(last[0]); },
      .meanwhile = [](World& w) { w.consume(), w.join_sleepers(); },
  });
}

// Recovery: the victim is itself clearing up after a dead peer.

TEST(EveryPoint, TakeBackDoorbells) {
  try_every_point({
      .set_up =
          [](World& w) {
            w.leave_corpse([](Actor& a) { with_all_doorbells(a.store.path(), stop_here); });
            require(w.audit.taken_doorbells() == format::first_doorbells, "a doorbell is free");
          },
      .operation = await_as_reader,
      .wake = add_one,
      .holds = require_victim_got_some,
  });
}

// The audit requires that the table has not grown.
TEST(EveryPoint, TakeADoorbellThatARivalHasTakenBack) {
  std::optional<peers::Peer> peer;
  try_every_point({
      .set_up =
          [](World& w) {
            w.leave_corpse([](Actor& a) { with_all_doorbells(a.store.path(), stop_here); });
          },
      .prepare = [&](Actor& a) { peer.emplace(a.store.path(), os::access_for({})); },
      .operation = [&](Actor&) { const peers::Sleeper sleeper(*peer); },
      .meanwhile =
          [](World& w) {
            peers::Peer rival(w.store.path(), os::access_for({}));
            peers::free_dead_doorbells(rival);
          },
  });
}

TEST(EveryPoint, FinishVersionBump) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3), w.consume(), w.most_reads = 2; },
      .casualty = {[](Actor& a) { a.group.seek(Start::oldest()); },
                   &Audit::has_unfinished_version_bump},
      .operation = [](Actor& a) { a.journal.answer = a.group.lag(); },
      .holds =
          [](World& w) {
            for (const World::Fate& fate : std::span(w.history()).first(segment + 3)) {
              require(fate.reads == 2, "the rewind lost ", fate.id);
            }
          },
  });
}

TEST(EveryPoint, FinishAdmission) {
  try_every_point({
      .casualty = {create_twin, &Audit::has_unfinished_admission},
      .operation = create_twin,
      .meanwhile = create_twin_too,
      .holds =
          [](World& w) {
            require(std::ranges::count(w.group.consumer_names(), "twin") == 1 && w.answer == 0 &&
                        w.victim_journal().answer == 0,
                    "a consumer was created twice");
          },
  });
}

// With the survivor, the victim and the corpse, these leave one entry for the corpse to acquire.
void nearly_fill_consumer_table(World& world) {
  for (unsigned made = 4; made < format::first_consumers; ++made) {
    world.group.create_consumer("idle " + std::to_string(made));
  }
}

TEST(EveryPoint, TakeBackConsumerEntry) {
  try_every_point({
      .set_up = nearly_fill_consumer_table,
      .casualty = {create_twin, &Audit::has_acquired_consumer_entry},
      .operation = create_twin,
      .meanwhile = create_twin_too,
      .holds = require_one_twin,
  });
}

// The summary comes from an index in the survivor's process, which set_up has filled.
void require_exact_summary(World& world) {
  const PendingSummary summary = world.group.pending_summary();
  require(summary.count == world.group.pending().size(), "the summary misses an ack");
  for (const auto& [name, count] : summary.consumers) {
    require(count == world.group.pending({.consumer = name}).size(), "the summary misses a claim");
  }
}

TEST(EveryPoint, ChangeEntriesThatAreSummarised) {
  std::vector<Id> held;
  try_every_point({
      .set_up =
          [&](World& w) {
            w.add(4), held = w.deliver("other", 3), w.deliver("other", 1);
            w.waive({held[0]}), require_exact_summary(w);
          },
      .operation =
          [&](Actor& a) {
            a.ack(held[0]), a.consumer.claim({&held[1], 1});
          },
      .meanwhile = require_exact_summary,
      .holds = require_exact_summary,
  });
}

}  // namespace
}  // namespace shmq::test
