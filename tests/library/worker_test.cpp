// Worker. Nothing here depends on how soon a thing happens, only on what cannot happen sooner.
#include <algorithm>
#include <future>
#include <map>

#include "support/support.hpp"

namespace shmq::test {
namespace {

using Keys = std::vector<std::uint64_t>;
using Kind = WorkerEvent::Kind;
using WallClock = std::chrono::system_clock;

void fail_always(const Entry& entry) {
  throw std::runtime_error("attempt " + std::to_string(entry.deliveries()));
}

class WorkerTest : public StoreTest {
 protected:
  std::vector<Id> add(std::uint64_t count) {
    std::vector<Id> added;
    for (; count > 0; --count) added.push_back(add_keyed(stream, next_key++));
    return added;
  }

  /// Runs a worker in this thread until it has acknowledged or disposed of `count` entries.
  WorkerStats work(std::size_t count, const Worker::Handler& handler = {},
                   WorkerOptions options = {}) {
    const std::stop_source stop;
    const auto count_down = [&] {
      if (--count == 0) stop.request_stop();
    };
    options.on_event = [&, also = options.on_event](const WorkerEvent& event) {
      if (also) also(event);
      if (event.kind == Kind::dead_lettered || event.kind == Kind::gone) count_down();
    };
    const auto handle = [&](const Entry& entry) {
      handled.push_back(key_of(entry.payload()).value());
      if (handler) handler(entry);
      count_down();
    };
    return Worker(group, handle, options).run(stop.get_token());
  }

  /// A worker that has stopped itself in the handler of the next entry. It ends after that entry.
  Child stopped_worker(const WorkerOptions& options = {},
                       const std::function<void(const WorkerStats&)>& check = {}) const {
    Child child([&] {
      const std::stop_source stop;
      const auto handle = [&](const Entry&) { stop_here(), stop.request_stop(); };
      const WorkerStats stats = Worker(group, handle, options).run(stop.get_token());
      if (check) check(stats);
    });
    child.await_pause();
    return child;
  }

  [[nodiscard]] Batch dead_letters() const { return store.stream("s:g:dead").range(); }

  Stream stream = store.stream("s");
  Group group = stream.group("g");
  Keys handled;
  std::uint64_t next_key = 0;
};

TEST_F(WorkerTest, DrainsItsOwnPendingEntriesFirst) {
  add(6);
  group.consumer("other").read({.count = 1});
  group.consumer("me").read({.count = 3});
  EXPECT_EQ(work(5, {}, {.name = "me"}).acknowledged, 5U);
  EXPECT_EQ(handled, run_of(1, 5));
  EXPECT_EQ(group.pending_summary().count, 1U);
  EXPECT_EQ(group.consumer_names(), std::vector<std::string>{"other"});
}

TEST_F(WorkerTest, AStopEndsAnIdleWorkerAndOneThatHasNotBegun) {
  const Worker worker(group, [](const Entry&) {});
  const std::stop_source stop;
  auto running = std::async(std::launch::async, [&] { return worker.run(stop.get_token()); });
  add(1);
  EXPECT_TRUE(eventually([&] { return group.lag() == 0 && group.pending().empty(); }));
  stop.request_stop();
  EXPECT_EQ(running.get().acknowledged, 1U);
  add(1);
  EXPECT_EQ(worker.run(stop.get_token()).acknowledged, 0U);
  EXPECT_EQ(group.lag(), 1U);
  EXPECT_TRUE(group.consumer_names().empty());
}

// The survivor is at work already when the others go, and its lease is for ever.
TEST_F(WorkerTest, TakesOverFromTheKilledAndTheDeparted) {
  add(6);
  Child worker = stopped_worker();
  const auto read_two = [&](const char* name) {
    Child child([&] { group.consumer(name).read({.count = 2}), stop_here(); });
    child.await_pause();
    return child;
  };
  Child killed = read_two("killed");
  Child departed = read_two("departed");
  work(6, [&](const Entry& entry) {
    EXPECT_EQ(entry.deliveries(), handled.size() == 1 ? 1U : 2U);
    if (handled.size() != 1) return;
    worker.kill();
    killed.kill();
    departed.resume();
    EXPECT_TRUE(departed.succeeds());
  });
  EXPECT_EQ(handled.front(), 5U);
  std::ranges::sort(handled);
  EXPECT_EQ(handled, run_of(0, 6));
  EXPECT_TRUE(group.pending().empty());
  EXPECT_TRUE(group.consumer_names().empty());
}

TEST_F(WorkerTest, WithoutWorkersADeadConsumerKeepsItsEntries) {
  add(2);
  ASSERT_TRUE(Child([&] { group.consumer("plain").read(); }).succeeds());
  EXPECT_TRUE(group.consumer("other").read({.block = 50ms}).empty());
  EXPECT_EQ(keys(group.consumer("plain").read_pending()), run_of(0, 2));
}

TEST_F(WorkerTest, APausedOrSlowWorkerKeepsItsEntry) {
  add(2);
  Child paused = stopped_worker({}, [](const WorkerStats& s) { EXPECT_EQ(s.acknowledged, 1U); });
  const std::stop_source stop;
  std::promise<void> finish;
  const Worker slow(group, [&](const Entry&) { finish.get_future().wait(), stop.request_stop(); });
  auto running = std::async(std::launch::async, [&] { return slow.run(stop.get_token()); });
  ASSERT_TRUE(eventually([&] { return group.lag() == 0; }));

  // A retry takes a whole pass over the pending list, past those two, and some liveness checks.
  add(1);
  work(1, [](const Entry& entry) {
    if (entry.deliveries() == 1) fail_always(entry);
  });
  EXPECT_EQ(handled, (Keys{2, 2}));
  finish.set_value();
  EXPECT_EQ(running.get().acknowledged, 1U);
  paused.resume();
  EXPECT_TRUE(paused.succeeds());
}

TEST_F(WorkerTest, ALeaseMovesAnEntryAndTheLateAckSaysSo) {
  add(1);
  const WallClock::time_point start = WallClock::now();
  Child late = stopped_worker({}, [](const WorkerStats& stats) {
    EXPECT_EQ(std::pair(stats.acknowledged, stats.moved), std::pair(0UL, 1UL));
  });
  const auto let_it_finish = [&](const Entry&) {
    EXPECT_GE(WallClock::now() - start, 60ms);
    late.resume();
    EXPECT_TRUE(late.succeeds());
    EXPECT_EQ(group.pending({.consumer = "heir"}).size(), 1U);
  };
  EXPECT_EQ(work(1, let_it_finish, {.name = "heir", .lease = 60ms}).acknowledged, 1U);
}

TEST_F(WorkerTest, RetriesAfterAGrowingDelayAndThenMakesOneDeadLetter) {
  const Id id = stream.add({{"user", "42"}, {"payload", make_payload(7, 16)}});
  std::vector<WallClock::time_point> times;
  const auto fail = [&](const Entry& entry) {
    times.push_back(WallClock::now()), fail_always(entry);
  };
  const std::stop_source stop;
  std::vector<Kind> events;
  const auto note = [&](const WorkerEvent& event) {
    events.push_back(event.kind);
    if (event.kind == Kind::dead_lettered) stop.request_stop();
  };
  Worker(group, fail, {.max_deliveries = 4, .retry_delay = 20ms, .on_event = note})
      .run(stop.get_token());

  EXPECT_EQ(events, (std::vector{Kind::failed, Kind::failed, Kind::failed, Kind::dead_lettered}));
  ASSERT_EQ(times.size(), 4U);
  for (unsigned wait = 0; wait < 3; ++wait) {
    EXPECT_GE(times[wait + 1] - times[wait], 20ms * (1 << wait));
  }
  const Batch letters = dead_letters();
  ASSERT_EQ(letters.size(), 1U);
  std::map<std::string_view, std::string> fields;
  for (const Field& field : letters[0]) fields.emplace(field.name, field.value);
  EXPECT_EQ(fields, (decltype(fields){{"dead.stream", "s"},
                                      {"dead.group", "g"},
                                      {"dead.id", to_string(id)},
                                      {"dead.deliveries", "4"},
                                      {"dead.error", "attempt 4"},
                                      {"user", "42"},
                                      {"payload", make_payload(7, 16)}}));
  EXPECT_TRUE(group.pending().empty());
}

TEST_F(WorkerTest, LaterEntriesGoOnWhileOneWaitsAndItsDelayOutlivesTheWorker) {
  const std::vector<Id> added = add(4);
  const auto fail_first = [&](const Entry& entry) {
    if (entry.id() == added[0]) fail_always(entry);
  };
  const WorkerOptions patient{.retry_delay = 1h, .max_retry_delay = 1h};
  EXPECT_EQ(work(3, fail_first, patient).failed, 1U);
  add(1);
  work(1, fail_first, patient);
  EXPECT_EQ(handled, run_of(0, 5));
  ASSERT_EQ(group.pending().size(), 1U);
  EXPECT_TRUE(group.pending()[0].released);
}

TEST_F(WorkerTest, AnEntryThatKillsItsWorkersBecomesADeadLetter) {
  const std::vector<Id> added = add(2);
  for (int delivery = 0; delivery < 3; ++delivery)
    stopped_worker({.max_deliveries = 3, .retry_delay = 0ms}).kill();
  EXPECT_EQ(work(2, {}, {.max_deliveries = 3}).dead_lettered, 1U);
  EXPECT_EQ(handled, Keys{1});
  const Batch letters = dead_letters();
  ASSERT_EQ(keys(letters), Keys{0});
  EXPECT_EQ(letters[0]["dead.id"], to_string(added[0]));
  EXPECT_EQ(letters[0]["dead.deliveries"], "3");
  EXPECT_EQ(letters[0]["dead.error"], "its last consumer died or left");
}

TEST_F(WorkerTest, AFullDeadLetterStreamLosesNothingAndStopsNobody) {
  const Stream dead = store.stream("dead", {limits::min_capacity, Policy::keep_all});
  fill(dead, 0, 16);
  const std::vector<Id> added = add(2);
  std::string refusal;
  const auto handle = [&](const Entry& entry) {
    if (entry.id() == added[0]) fail_always(entry);
    EXPECT_EQ(group.pending().size(), 2U);
    dead.trim_to_length(0);
  };
  const auto note = [&](const WorkerEvent& event) {
    if (event.kind == Kind::stuck) refusal = event.error;
  };
  const WorkerStats stats =
      work(2, handle, {.max_deliveries = 1, .dead_letter_stream = "dead", .on_event = note});
  EXPECT_EQ(stats.dead_lettered, 1U);
  EXPECT_NE(refusal.find("is full"), std::string::npos) << refusal;
  EXPECT_EQ(handled, run_of(0, 2));
  const Batch letters = dead.range();
  ASSERT_EQ(keys(letters), Keys{0});
  EXPECT_EQ(letters[0]["dead.error"], "attempt 1");
}

TEST_F(WorkerTest, AFullDeadLetterStreamIsTriedWithOneEntryEachSecond) {
  const Stream dead = store.stream("dead", {limits::min_capacity, Policy::keep_all});
  fill(dead, 0, 16);
  const std::vector<Id> added = add(50);
  group.consumer("plain").read();
  group.release(added, {.blame = Blame::fatal});
  const WallClock::time_point start = WallClock::now();
  int refusals = 0;
  const auto note = [&](const WorkerEvent& event) {
    if (event.kind != Kind::stuck) return;
    EXPECT_EQ(event.id, added[0]);
    if (++refusals != 2) return;
    EXPECT_GE(WallClock::now() - start, 999ms);
    dead.trim_to_length(0);
    dead.set_capacity(mib);
  };
  EXPECT_EQ(work(50, {}, {.dead_letter_stream = "dead", .on_event = note}).stuck, 2U);
  EXPECT_EQ(keys(dead.range()), run_of(0, 50));
}

TEST_F(WorkerTest, ADeadLetterThatIsTooLargeHoldsUpNoOther) {
  const Stream dead = store.stream("dead", {.capacity = limits::min_capacity});
  for (std::uint64_t key = 0; key < 4; ++key) add_keyed(stream, key, key < 2 ? 10 * kib : 64);
  const std::vector<Id> added = ids(group.consumer("plain").read());
  group.release(added, {.blame = Blame::fatal});
  const auto note = [&](const WorkerEvent& event) {
    if (event.id == added.back()) dead.set_capacity(mib);
  };
  work(4, {}, {.dead_letter_stream = "dead", .on_event = note});
  EXPECT_EQ(keys(dead.range()), (Keys{2, 3, 0, 1}));
}

TEST_F(WorkerTest, TakesOverFromManyAtOnceAndSparesTheLiving) {
  add(600);
  for (int number = 0; number < 200; ++number) {
    (number % 2 == 0 ? attach().stream("s").group("g") : group)
        .consumer(std::to_string(number))
        .read({.count = 3});
  }
  work(300);
  EXPECT_TRUE(std::ranges::all_of(handled, [](std::uint64_t key) { return key / 3 % 2 == 0; }));
  EXPECT_EQ(group.pending_summary().count, 300U);
  EXPECT_EQ(group.consumer_names().size(), 100U);
}

TEST_F(WorkerTest, TakesReleasedEntriesAndReportsThoseThatAreGone) {
  const std::vector<Id> added = add(3);
  group.consumer("plain").read();
  group.release(std::span(added).first(2));
  group.release(std::span(added).last(1), {.blame = Blame::fatal});
  stream.remove(added[0]);
  const WorkerStats stats = work(3);
  EXPECT_EQ(std::tuple(stats.gone, stats.acknowledged, stats.dead_lettered),
            std::tuple(1U, 1U, 1U));
  EXPECT_EQ(handled, Keys{1});
  EXPECT_EQ(keys(dead_letters()), Keys{2});
  EXPECT_TRUE(group.pending().empty());
}

// One in ten leaves an entry behind: a worker that is killed, or a plain consumer that detaches.
TEST_F(WorkerTest, TenThousandNamesInTurnLeaveTheTableSmall) {
  stream.set_capacity(64 * kib);
  for (int turn = 0; turn < 10'000; ++turn) {
    const std::string name = "worker " + std::to_string(turn);
    add(1);
    if (turn % 100 == 0) {
      stopped_worker({.name = name}).kill();
    } else if (turn % 10 == 0) {
      attach().stream("s").group("g").consumer(name).read();
    } else {
      work(turn % 10 == 1 ? 2 : 1, {}, {.name = name});
    }
    ASSERT_LE(group.consumer_names().size(), 1U);
  }
  EXPECT_EQ(handled, run_of(0, 10'000));
  EXPECT_LT(stream.info().memory_bytes, 200 * kib);
}

TEST_F(WorkerTest, RefusesWhatCannotWork) {
  const auto with = [&](const WorkerOptions& options) {
    return [this, options] { Worker(group, fail_always, options).run(); };
  };
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { Worker(group, {}).run(); }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, with({.max_deliveries = 0})));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, with({.retry_delay = -1s})));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, with({.lease = 0s})));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, with({.dead_letter_stream = "s"})));
  EXPECT_TRUE(fails_with(Errc::too_large, with({.name = std::string(256, 'n')})));

  add(2);
  const Child namesake = stopped_worker({.name = "w"});
  EXPECT_TRUE(fails_with(Errc::name_in_use, with({.name = "w"}), {std::to_string(namesake.pid())}));
  EXPECT_EQ(group.pending({.consumer = "w"}).size(), 1U);
  EXPECT_TRUE(fails_with(Errc::no_such_group, [&] {
    Worker(group, [&](const Entry&) { stream.destroy_group("g"); }).run();
  }));
}

}  // namespace
}  // namespace shmq::test
