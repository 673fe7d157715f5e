// Races of the calls that the model does not know: tokens, removals, revivals and workers. They use
// a second stream of the same shape, and say for themselves what must hold. Each run is a process
// of its own, so what the scripts note starts afresh.
#include "os/clock.hpp"
#include "schedules/explore.hpp"
#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

Stream side(const Actor& actor) { return actor.store().stream("side", {scenario_capacity}); }
Group side_group(const Actor& actor) { return side(actor).group("g"); }

Id id_of(std::uint64_t key) { return {1, key + 1}; }

Script add_keys(std::uint64_t count) {
  return [count](Actor& actor) {
    side_group(actor);
    for (const std::uint64_t key : run_of(0, count)) {
      add_keyed(side(actor), key, usual_bytes, {.id = id_of(key)});
    }
  };
}

// With each of two scripts as the one that is paused and killed.
void explore_both_ways(Scenario scenario) {
  explore_race(scenario);
  std::swap(scenario.scripts[0], scenario.scripts[1]);
  if (!::testing::Test::HasFailure()) explore_race(scenario);
}

// The rival's entry fits the tail. The racer's does too, and then it needs a new segment.
TEST(Races, RivalProducersOfOneTokenAddOneEntry) {
  std::optional<Id> answer;
  const auto send = [&](std::size_t bytes) -> Script {
    return [&, bytes](Actor& actor) {
      const Id id = add_keyed(side(actor), 2, bytes, {.token = {"p", "m"}});
      require(std::exchange(answer, id).value_or(id) == id, "a token has two IDs");
    };
  };
  const Script holds = [&](Actor& actor) {
    send(16)(actor);
    require(side(actor).length() == 3, "a token has two entries");
  };
  for (const std::size_t bytes : {std::size_t{16}, 2 * usual_bytes}) {
    explore_race({.prepare = add_keys(2), .scripts = {send(bytes), send(16)}, .holds = holds});
  }
}

TEST(Races, RemovalAgreesWithLengthAndDelivery) {
  std::optional<std::vector<std::uint64_t>> delivered;
  const Script remove = [](Actor& actor) {
    side(actor).remove(std::array{id_of(1), id_of(2), id_of(4)});
  };
  const Script look = [&](Actor& actor) {
    const std::uint64_t length = side(actor).length();
    delivered = keys(side_group(actor).consumer("c").read());
    require(side(actor).length() <= delivered->size() && delivered->size() <= length,
            "the length is miscounted");
  };
  const Script holds = [&](Actor& actor) {
    require(side(actor).length() == side(actor).range().size(), "the length is miscounted");
    require(!delivered || side_group(actor).pending().size() == delivered->size(),
            "a removed entry is pending although never delivered");
  };
  explore_both_ways({.prepare = add_keys(5), .scripts = {remove, look}, .holds = holds});
}

TEST(Races, TrimToLengthOvershootsOnlyByWhatOthersRemove) {
  const Script prepare = [](Actor& actor) { add_keys(8)(actor), side(actor).remove(id_of(6)); };
  const Script trim = [](Actor& actor) {
    side(actor).trim_to_length(3);
    require(side(actor).length() <= 3, "the trim fell short");
  };
  const Script remove = [](Actor& actor) { side(actor).remove(std::array{id_of(1), id_of(2)}); };
  explore_race({.prepare = prepare, .scripts = {trim, remove}, .holds = [](Actor& actor) {
                  require(side(actor).length() >= 3, "the trim went too far");
                }});
}

TEST(Races, RevivedEntryEscapesScanAndRecycler) {
  bool revived = false;
  const Script prepare = [](Actor& actor) {
    add_keys(12)(actor);
    side_group(actor).consumer("c").read_no_ack();
    require(side_group(actor).pending().empty(), "an entry is pending");
  };
  const Script revive = [&](Actor& actor) {
    revived = side_group(actor).release(std::array{id_of(0)}, {.force = true}) == 1;
  };
  const Script scan_and_recycle = [](Actor& actor) {
    static_cast<void>(side_group(actor).pending());
    add_keyed(side(actor), 12, usual_bytes);
  };
  const Script holds = [&](Actor& actor) {
    require(!revived || keys(side_group(actor).consumer("c").auto_claim().entries) == run_of(0, 1),
            "a revived entry is lost");
  };
  explore_both_ways({.prepare = prepare, .scripts = {revive, scan_and_recycle}, .holds = holds});
}

TEST(Races, DismissalSparesANameThatIsBackInUse) {
  bool has_read = false;
  const Script prepare = [](Actor& actor) {
    add_keys(2)(actor);
    Store::open(actor.store().path().native()).stream("side").group("g").consumer("c").read({1});
  };
  const Script dismiss = [](Actor& actor) {
    const std::stop_source stop;
    stop.request_stop();
    Worker(side_group(actor), [](const Entry&) {}, {.name = "w"}).run(stop.get_token());
  };
  const Script come_back = [&](Actor& actor) {
    side_group(actor).consumer("c").read();
    has_read = true;  // Only now can it no longer be killed.
  };
  const Script holds = [&](Actor& actor) {
    const std::vector<PendingEntry> pending = side_group(actor).pending();
    require(pending.size() + side_group(actor).lag() == 2, "an entry is lost");
    require(!has_read || pending[1].consumer == "c", "a living consumer has lost its entry");
  };
  explore_both_ways({.prepare = prepare, .scripts = {dismiss, come_back}, .holds = holds});
}

// The last look uses the index that the racing one has filled, and so sees what that has missed.
TEST(Races, SummaryMissesNoChange) {
  std::optional<Group> looker;
  const Script prepare = [&](Actor& actor) {
    add_keys(5)(actor);
    looker = side_group(actor);
    for (const char* name : {"a", "b"}) looker->consumer(name).read({2});
  };
  const Script look = [&](Actor&) { static_cast<void>(looker->pending_summary()); };
  const Script change = [](Actor& actor) {
    side_group(actor).ack(std::array{id_of(0), id_of(3)});
    side_group(actor).consumer("b").claim(std::array{id_of(1)});
  };
  const Script drop = [](Actor& actor) {
    side(actor).set_policy(Policy::drop_oldest);
    for (std::uint64_t key = 5; key < 14; ++key) add_keyed(side(actor), key, usual_bytes);
  };
  const Script holds = [&](Actor&) {
    const PendingSummary summary = looker->pending_summary();
    require(summary.count == looker->pending().size(), "the summary is out of date");
    for (const auto& [name, count] : summary.consumers) {
      require(count == looker->pending({.consumer = name}).size(), "the summary is out of date");
    }
  };
  explore_both_ways({.prepare = prepare, .scripts = {change, look}, .holds = holds});
  explore_last_accesses({.prepare = prepare, .scripts = {change, look}, .holds = holds});
  explore_race({.prepare = prepare, .scripts = {drop, look}, .holds = holds});
}

TEST(Races, AScheduledEntryIsEitherCancelledOrDeliveredOnce) {
  ScheduleTicket ticket;
  std::optional<bool> was_cancelled;
  const Script prepare = [&](Actor& actor) { ticket = side(actor).schedule({{"n", "1"}}, Time()); };
  const Script cancel = [&](Actor& actor) { was_cancelled = side(actor).cancel(ticket); };
  const Script read = [](Actor& actor) { static_cast<void>(side(actor).length()); };
  const auto holds = [&](bool may_be_cancelled) -> Script {
    return [&, may_be_cancelled](Actor& actor) {
      const std::uint64_t length = side(actor).length();
      require(length <= 1 && (may_be_cancelled || length == 1),
              "a scheduled entry is lost or repeated");
      require(!was_cancelled || *was_cancelled == (length == 0), "cancel has lied");
    };
  };
  explore_both_ways({.prepare = prepare, .scripts = {read, cancel}, .holds = holds(true)});
  explore_race({.prepare = prepare, .scripts = {read, read}, .holds = holds(false)});
}

TEST(Races, APassHidesNoEntryThatIsScheduledMeanwhile) {
  bool has_scheduled = false;
  bool has_read = false;
  const Script prepare = [](Actor& actor) { side(actor).schedule({{"n", "1"}}, Time()); };
  const Script schedule = [&](Actor& actor) { prepare(actor), has_scheduled = true; };
  const Script read = [&](Actor& actor) {
    static_cast<void>(side(actor).length()), has_read = true;
  };
  const Script holds = [&](Actor& actor) {
    require(!has_scheduled || !has_read || side(actor).length() == 2,
            "a due entry is not delivered");
  };
  explore_both_ways({.prepare = prepare, .scripts = {read, schedule}, .holds = holds});
}

// Two entries have one key. Each worker handles one of them, so a parked entry that nobody finds is
// an endless run.
TEST(Races, OrderedWorkersNeitherOvertakeNorStrandAnEntry) {
  bool first_is_done = false;
  const Script prepare = [](Actor& actor) {
    side_group(actor);
    for (const char* number : {"1", "2"}) side(actor).add({{"key", "k"}, {"number", number}});
  };
  const auto work = [&](const char* name) -> Script {
    return [&, name](Actor& actor) {
      const std::stop_source stop;
      bool has_overtaken = false;
      const auto handle = [&](const Entry& entry) {
        scheduler::offer_switch();
        has_overtaken = entry["number"] == "2" && !first_is_done;
        first_is_done = true;
        stop.request_stop();
      };
      Worker(side_group(actor), handle, {.name = name, .spin = {}, .order_by = "key"})
          .run(stop.get_token());
      require(!has_overtaken, "an entry has passed its key's first");
    };
  };
  explore_randomly(200, [&](Random&) {
    return Scenario{.prepare = prepare, .scripts = {work("a"), work("b")}};
  });
}

// The first two entries have had all their deliveries. A worker stops at any other.
TEST(Races, RivalMoversMakeOneDeadLetterOfEach) {
  const Script prepare = [](Actor& actor) {
    add_keys(5)(actor);
    side_group(actor).release(ids(side_group(actor).consumer("c").read({2})), {Blame::fatal});
    actor.store().stream("dead");
  };
  const auto work = [](const char* name) -> Script {
    return [name](Actor& actor) {
      const std::stop_source stop;
      for (int reading = 0; reading < 30; ++reading) os::wall_ms();  // So leases run out.
      Worker(side_group(actor), [&](const Entry&) { stop.request_stop(); },
             {.name = name, .lease = 1ms, .dead_letter_stream = "dead"})
          .run(stop.get_token());
    };
  };
  const Script holds = [&](Actor& actor) {
    work("last")(actor);
    require(std::ranges::is_permutation(keys(actor.store().stream("dead").range()), run_of(0, 2)),
            "a dead letter is lost or repeated");
  };
  explore_race({.prepare = prepare, .scripts = {work("a"), work("b")}, .holds = holds});
}

}  // namespace
}  // namespace shmq::test
