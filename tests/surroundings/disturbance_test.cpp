// What happens to a process from outside while it works or waits: its files are removed, the wall
// clock is set, signals arrive.
#include <dlfcn.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <fstream>
#include <thread>

#include "support/support.hpp"

namespace {
std::atomic<std::time_t> wall_offset_seconds{0};
}

// Takes the place of libc's, so that the wall clock steps for this process alone.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real =
      reinterpret_cast<int (*)(clockid_t, timespec*)>(::dlsym(RTLD_NEXT, "clock_gettime"));
  const int result = real(clock, time);
  if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) {
    time->tv_sec += wall_offset_seconds;
  }
  return result;
}

namespace shmq::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::time_t hour = 3600;

// How long this thread has stood ready with no processor, which no deadline can hold against shmq.
Duration time_queued() {
  std::int64_t running = 0;
  std::int64_t queued = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> queued;
  return Duration(queued);
}

double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

struct Wait {
  const char* name;
  /// True if it ended with nothing to show.
  bool (*run)(const Store&, Duration);
};

constexpr auto waits = std::to_array<Wait>({
    {"reader",
     [](const Store& store, Duration block) {
       return store.stream("empty").reader().read({.block = block}).empty();
     }},
    {"reader that spins first",
     [](const Store& store, Duration block) {
       return store.stream("empty").reader().read({.block = block, .spin = 150ms}).empty();
     }},
    {"consumer",
     [](const Store& store, Duration block) {
       return store.stream("empty").group("g").consumer("c").read({.block = block}).empty();
     }},
    {"selector",
     [](const Store& store, Duration block) {
       std::array readers = {store.stream("empty").reader(),
                             store.stream("full").reader(Start::now())};
       Selector selector;
       for (Reader& reader : readers) selector.add(reader);
       const auto ready = selector.wait({.block = block});
       for (const std::size_t member : ready) readers.at(member).read();  // Throws if it is gone.
       return ready.empty();
     }},
    {"writer",
     [](const Store& store, Duration block) {
       const auto result =
           store.stream("full").try_add(Message::raw(make_payload(0, 64)), {.block = block});
       if (result.error == Errc::removed) throw Error(result.error, store.path().native());
       return result.error == Errc::full;
     }},
});

class DisturbanceTest : public StoreTest {
 protected:
  DisturbanceTest() {
    store.stream("empty").group("g");
    fill(store.stream("full", {.capacity = 16 * kib}));
  }

  /// Starts a child for each kind of wait, in which `disturb` may return a thread to run meanwhile.
  void start_one_second_waits(const std::function<std::jthread()>& disturb,
                              const std::function<void()>& afterwards) {
    for (const Wait& wait : waits) {
      children.emplace_back([&] {
        const std::jthread disturber = disturb();
        const Duration queued = time_queued();
        const auto start = Clock::now();
        EXPECT_TRUE(wait.run(store, 1s)) << wait.name;
        const Duration elapsed = Clock::now() - start;
        EXPECT_GE(seconds(elapsed), 1.0) << wait.name;
        EXPECT_LT(seconds(elapsed - (time_queued() - queued)), 1.5) << wait.name;
        afterwards();
      });
    }
  }

  void expect_children_to_succeed() {
    for (Child& child : children) EXPECT_TRUE(child.succeeds());
  }

  std::vector<Child> children;
};

class RemovalTest : public DisturbanceTest, public ::testing::WithParamInterface<bool> {
 protected:
  // With the parameter set, a new store takes the place at once, as after the next login.
  void remove_files() {
    std::filesystem::remove_all(path);
    removed_at[0] = Clock::now();
    if (!GetParam()) return;
    const Store fresh = attach();
    for (const char* name : {"empty", "full", "busy"}) fresh.stream(name).group("g");
  }

  [[nodiscard]] bool is_overdue() const {
    const Clock::time_point removal = removed_at[0];
    return removal != Clock::time_point() && Clock::now() - removal >= 1s;
  }

  SharedArray<std::atomic<Clock::time_point>> removed_at{1};
};

TEST_P(RemovalTest, BlockedCallsSaySoWithinASecond) {
  for (const Wait& wait : waits) {
    children.emplace_back([&] {
      const Duration queued = time_queued();
      EXPECT_TRUE(fails_with(Errc::removed, [&] { wait.run(store, patience); }, {path}))
          << wait.name;
      const auto noticed = Clock::now() - (time_queued() - queued);
      ASSERT_TRUE(eventually([&] { return removed_at[0].load() != Clock::time_point(); }));
      EXPECT_LE(seconds(noticed - removed_at[0].load()), 1.0) << wait.name;
    });
  }
  for (const Child& child : children) child.await_sleep();
  remove_files();
  expect_children_to_succeed();
}

struct Handles {
  Store store;
  Stream stream = store.stream("busy");
  Group group = stream.group("g");
  Consumer consumer = group.consumer("c");
  Reader reader = stream.reader();
  Reservation frame = stream.reserve(8);
};

constexpr auto quick_calls = std::to_array<void (*)(Handles&)>({
    [](Handles& h) { h.frame.commit(); },  // First, since it can be made only once.
    [](Handles& h) { h.store.stream("busy"); },
    [](Handles& h) { static_cast<void>(h.store.stream_names()); },
    [](Handles& h) { h.stream.add(Message::raw("x")); },
    [](Handles& h) { static_cast<void>(h.stream.reserve(8)); },
    [](Handles& h) { static_cast<void>(h.stream.length()); },
    [](Handles& h) { static_cast<void>(h.stream.range({.count = 1})); },
    [](Handles& h) { h.stream.trim_to_length(1'000'000); },
    [](Handles& h) { h.stream.group("g"); },
    [](Handles& h) { h.reader.read(); },
    [](Handles& h) { h.consumer.read(); },
    [](Handles& h) { h.consumer.read_pending(Id::min(), 1); },
    [](Handles& h) {
      h.consumer.ack(Id{1, 1});
    },
    [](Handles& h) {
      h.group.ack(Id{1, 1});
    },
    [](Handles& h) { static_cast<void>(h.group.lag()); },
    [](Handles& h) { static_cast<void>(h.group.pending_summary()); },
});

TEST_P(RemovalTest, BusyAndIdleHandlesSaySoWithinASecond) {
  std::vector<Handles> busy;
  std::vector<Handles> idle;
  for (std::size_t call = 0; call < quick_calls.size(); ++call) {
    busy.push_back({attach()});
    idle.push_back({attach()});
  }
  add_keyed(store.stream("busy"), 7);
  const Batch held = store.stream("busy").range();
  remove_files();

  for (; !is_overdue(); std::this_thread::sleep_for(5ms)) {
    for (std::size_t call = 1; call < quick_calls.size(); ++call) {
      try {
        quick_calls[call](busy[call]);
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), Errc::removed) << error.what();
      }
    }
  }
  for (std::size_t call = 0; call < quick_calls.size(); ++call) {
    for (Handles* handles : {&busy[call], &idle[call]}) {
      EXPECT_TRUE(
          fails_with(Errc::removed, [&] { quick_calls[call](*handles); }, {path, "RemoveIPC"}))
          << "call " << call;
    }
  }
  EXPECT_EQ(keys(held), run_of(7, 1));
  EXPECT_EQ(attach().stream("busy").length(), 0U);
}

INSTANTIATE_TEST_SUITE_P(, RemovalTest, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Replaced" : "Gone"; });

class ClockTest : public DisturbanceTest {
 protected:
  ~ClockTest() override { wall_offset_seconds = 0; }

  static void step(std::time_t by) {
    wall_offset_seconds += by;
    std::this_thread::sleep_for(2ms);  // shmq reads the wall clock afresh in each millisecond.
  }
};

TEST_F(ClockTest, IdsRiseWhenTheWallClockStepsAnHourEitherWay) {
  const Stream stream = store.stream("s");
  std::vector<Id> added;
  for (const std::time_t by : {std::time_t{0}, -hour, hour, hour, -hour, -hour}) {
    step(by);
    for (int i = 0; i < 100; ++i) added.push_back(add_keyed(stream, added.size()));
  }
  EXPECT_EQ(std::ranges::adjacent_find(added, std::greater_equal()), added.end());
  EXPECT_EQ(ids(stream.range()), added);
  EXPECT_EQ(added[199].ms, added[99].ms) << "IDs wait for a clock that is behind";
  EXPECT_GE(added[300].ms, added[299].ms + 1000 * hour) << "IDs follow a clock that is ahead";
  EXPECT_EQ(added.back().ms, added[399].ms);
}

TEST_F(ClockTest, AStepBackMakesNoEntryLookIdle) {
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  const Id id = add_keyed(stream, 0);
  group.consumer("owner").read();
  step(-hour);
  EXPECT_EQ(group.pending().at(0).idle.count(), 0);
  EXPECT_TRUE(group.consumer("other").claim({&id, 1}, 10min).empty());
}

// One step comes before the wait, which the kernel's own wall clock would expose, and the others
// while it spins and while it sleeps.
TEST_F(ClockTest, AOneSecondWaitLastsOneSecond) {
  for (const std::time_t by : {hour, -hour}) {
    const auto disturb = [by] {
      step(by);
      return std::jthread([by] {
        for (const Duration pause : {100ms, 400ms}) {
          std::this_thread::sleep_for(pause);
          step(by);
        }
      });
    };
    start_one_second_waits(disturb, [] {});
  }
  expect_children_to_succeed();
}

using SignalTest = DisturbanceTest;

TEST_F(SignalTest, HandledSignalsDoNotShortenAWait) {
  static std::atomic<int> handled{0};
  for (const int flags : {0, int{SA_RESTART}}) {
    const auto disturb = [flags] {
      struct sigaction action {};
      action.sa_handler = [](int) { ++handled; };
      action.sa_flags = flags;
      const itimerval often{{0, 5000}, {0, 5000}};
      EXPECT_EQ(::sigaction(SIGALRM, &action, nullptr), 0);
      EXPECT_EQ(::setitimer(ITIMER_REAL, &often, nullptr), 0);
      return std::jthread();
    };
    start_one_second_waits(disturb, [] { EXPECT_GT(handled, 1); });
  }
  expect_children_to_succeed();
}

TEST_F(SignalTest, StoppingAndContinuingDoesNotShortenAWait) {
  start_one_second_waits([] { return std::jthread(); }, [] {});
  for (int round = 0; round < 10; ++round) {
    std::this_thread::sleep_for(30ms);
    for (const Child& child : children) {
      EXPECT_EQ(::kill(child.pid(), SIGSTOP), 0);
      std::this_thread::sleep_for(1ms);
      child.resume();
    }
  }
  expect_children_to_succeed();
}

}  // namespace
}  // namespace shmq::test
