// Processes that fork, race and are killed.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <ctime>
#include <map>
#include <random>
#include <thread>

#include "format/group.hpp"
#include "support/trials.hpp"
#include "surroundings/tables.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

using ForkTest = RingTest;

TEST_F(ForkTest, AChildUsesAndDropsWhatItInheritedWithoutHarmToItsParent) {
  std::optional<Holding> holding(std::in_place, ring, 1);
  Reservation small = ring.reserve(16);
  std::ranges::copy(std::as_bytes(std::span(make_payload(2, 16).data(), 16)),
                    small.bytes().begin());
  const auto only_parent = peers_holding_memory(ring_file);

  Child child([&] {
    EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { small.commit(); }, {"parent"}));
    EXPECT_TRUE(small.bytes().empty());
    small = {};
    holding.reset();
    lap(ring);
  });
  ASSERT_TRUE(child.succeeds());
  lap(attach().stream("ring"));
  EXPECT_EQ(peers_holding_memory(ring_file), only_parent);
  holding->expect_intact_and_commit(ring);
  const Id id = small.commit();
  EXPECT_EQ(keys(ring.range({id, id})), run_of(2, 1));
}

TEST_F(ForkTest, ParentAndChildShareOutEntriesThroughOneInheritedConsumer) {
  constexpr std::uint64_t each = 5000;
  const Stream stream = store.stream("s");
  Consumer consumer = stream.group("g").consumer("c");
  const SharedArray<std::atomic<int>> seen(2 * each);
  const auto work = [&](std::uint64_t first) {
    for (const std::uint64_t key : run_of(first, each)) {
      add_keyed(stream, key);
      const Batch batch = consumer.read({.count = 1});
      ASSERT_EQ(consumer.ack(batch), 1U);
      ++seen[keys(batch).at(0)];
    }
  };
  Child child([&] { work(0); });
  work(each);
  ASSERT_TRUE(child.succeeds());
  EXPECT_EQ(std::count(seen.items().begin(), seen.items().end(), 1), 2 * each);
}

TEST_F(ForkTest, ChildrenNeitherHideTheirParentsDeathNorShareIt) {
  ASSERT_EQ(::prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  const SharedArray<std::atomic<pid_t>> orphans(2);
  const SharedArray<std::atomic<bool>> finish(1);
  const auto outlive_parent = [&](std::size_t number) {
    ::prctl(PR_SET_PDEATHSIG, 0);
    orphans[number] = ::getpid();
    ASSERT_TRUE(eventually([&] { return finish[0].load(); }));
  };
  Child parent([&] {
    const Stream stream = attach().stream("ring");
    const Holding holding(stream, 1);
    lap(stream);
    const Child idle([&] { outlive_parent(0); });
    const Child busy([&] {
      Holding own(stream, 2);
      outlive_parent(1);
      own.expect_intact_and_commit(stream);
    });
    stop_here();
  });
  ASSERT_TRUE(eventually([&] { return orphans[0] != 0 && orphans[1] != 0; }));
  lap(ring);
  EXPECT_EQ(peers_holding_memory(ring_file).size(), 2U);

  parent.kill();
  lap(ring);
  std::vector<pid_t> left;
  for (const auto peer : peers_holding_memory(ring_file))
    left.push_back(pid_t(format::PeerPid::get(peer)));
  EXPECT_EQ(left, std::vector<pid_t>{orphans[1]});

  finish[0] = true;
  for (const pid_t orphan : orphans.items()) {
    int status = -1;
    EXPECT_EQ(::waitpid(orphan, &status, 0), orphan);
    EXPECT_EQ(status, 0);
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
}

bool has_locks(const fs::path& file) {
  struct flock whole {};
  whole.l_type = F_WRLCK;
  const int descriptor = ::open(file.c_str(), O_RDWR | O_CLOEXEC);
  EXPECT_EQ(::fcntl(descriptor, F_OFD_GETLK, &whole), 0);
  ::close(descriptor);
  return whole.l_type != F_UNLCK;
}

TEST_F(ForkTest, AForkWhileAnotherThreadAttachesKeepsNoLockAlive) {
  const fs::path other = scratch.path() / "other";
  std::vector<Child> children;
  {
    const Store first = Store::open(other.native());
    ASSERT_TRUE(has_locks(other / "store"));
    const std::jthread opener([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) Store::open(other.native());
    });
    while (children.size() < 200) children.emplace_back(stop_here).await_pause();
  }
  EXPECT_FALSE(has_locks(other / "store"));
}

class KillTest : public StoreTest {
 protected:
  /// From 10 microseconds to 2 milliseconds, evenly over the orders of magnitude.
  long random_lifetime_ns() {
    return std::lround(1e4 * std::pow(200, std::uniform_real_distribution<>()(random)));
  }

  /// A timer strikes in the middle of a call far more often than another process could.
  static void die_in(long nanoseconds) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGKILL;
    timer_t timer{};
    const itimerspec when{{}, {0, nanoseconds}};
    ASSERT_EQ(::timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    ASSERT_EQ(::timer_settime(timer, 0, &when, nullptr), 0);
  }

  static bool ends_by_sigkill(const Child& child) {
    siginfo_t info{};
    ::waitid(P_PID, static_cast<id_t>(child.pid()), &info, WEXITED | WNOWAIT);
    return info.si_code == CLD_KILLED && info.si_status == SIGKILL;
  }

  std::mt19937_64 random{choose_seed()};
};

TEST_F(KillTest, SixteenProcessesRaceToCreateAStreamWhileSomeAreKilled) {
  constexpr std::size_t racers = 16;
  constexpr std::size_t victims = 8;
  int cut_short = 0;
  for (int round = 0; round < 50 && !HasFailure(); ++round) {
    const fs::path folder = scratch.path() / "raced";
    const SharedArray<std::atomic<bool>> added(racers);
    std::vector<Child> children;
    for (std::size_t racer = 0; racer < racers; ++racer) {
      const long lifetime = random_lifetime_ns();
      children.emplace_back([&] {
        stop_here();
        if (racer < victims) die_in(lifetime);
        const Stream stream = Store::open(folder.native()).stream("s");
        stream.group("g");
        add_keyed(stream, racer);
        added[racer] = true;
        if (racer < victims) std::this_thread::sleep_for(patience);
      });
    }
    for (const Child& child : children) child.await_pause();
    for (const Child& child : children) child.resume();
    for (std::size_t racer = 0; racer < racers; ++racer) {
      ASSERT_TRUE(racer < victims ? ends_by_sigkill(children[racer]) : children[racer].succeeds());
    }

    const Store survivor = Store::open(folder.native());
    EXPECT_EQ(survivor.stream_names(), std::vector<std::string>{"s"});
    EXPECT_EQ(files_in(folder), (std::vector<std::string>{"s.stream", "store"}));
    const Stream stream = survivor.stream("s");
    ASSERT_EQ(stream.group_names(), std::vector<std::string>{"g"});
    const auto found = keys(stream.group("g").consumer("c").read());
    for (std::size_t racer = 0; racer < racers; ++racer) {
      EXPECT_LE(std::ranges::count(found, racer), 1) << racer;
      EXPECT_GE(std::ranges::count(found, racer), added[racer] ? 1 : 0) << racer;
      cut_short += added[racer] ? 0 : 1;
    }
    fs::remove_all(folder);
  }
  std::cout << cut_short << " racers were killed before their add returned\n";
  EXPECT_GT(cut_short, 0);
}

class CycleTest : public KillTest {
 protected:
  static constexpr std::uint64_t capacity = 64 * kib;

  // Takes one of everything that a process can die holding.
  void live(Duration sleep) const {
    const Stream mine = attach().stream("s");
    Consumer consumer = mine.group("g").consumer("c");
    consumer.ack(consumer.read_pending());
    const Reservation large = mine.reserve(6000);
    const Reservation small = mine.reserve(100);
    for (std::uint64_t key = 0; key < 3; ++key) add_keyed(mine, key, 400);
    const Batch batch = consumer.read({.count = all});
    mine.reader(Start::now()).read({.block = sleep, .spin = {}});
  }

  // Laps the ring and empties it. All memory then in use should be what an empty stream needs.
  void lap_and_empty() const {
    Consumer consumer = stream.group("g").consumer("c");
    consumer.ack(consumer.read_pending());
    for (int lap = 0; lap < 2; ++lap) {
      for (std::uint64_t bytes = 0; bytes < 2 * capacity; bytes += 400) {
        add_keyed(stream, 0, 400);
        consumer.ack(consumer.read({.count = all}));
      }
      stream.trim_to_length(0);
    }
  }

  [[nodiscard]] std::map<std::string, std::uint64_t> footprint() const {
    using namespace format;
    const fs::path file = path / "s.stream";
    const auto limit = read_word<std::uint32_t>;
    const auto group = read_word<Pair>(file, offsetof(StreamHeader, groups)).high;
    std::map<std::string, std::uint64_t> sizes = {
        {"doorbells", limit(path / "store", offsetof(StoreFile, doorbell_limit))},
        {"slots", limit(file, offsetof(StreamHeader, slot_limit))},
        {"hazard slots", limit(file, offsetof(StreamHeader, hazard_limit))},
        {"waiters", limit(file, offsetof(StreamFront, for_entries) + offsetof(WaitList, limit))},
        {"consumers", limit(file, group + offsetof(GroupBlock, consumer_limit))}};
    for (const std::string& name : files_in(path)) {
      struct stat status {};
      EXPECT_EQ(::stat((path / name).c_str(), &status), 0);
      sizes["blocks of " + name] = static_cast<std::uint64_t>(status.st_blocks);
    }
    return sizes;
  }

  Stream stream = store.stream("s", {.capacity = capacity});
};

TEST_F(CycleTest, TenThousandStartsAndKillsLeaveFilesBytesAndTablesFlat) {
  // The measure is what living processes need, which is most with a reservation beside a full ring.
  for (int cycle = 0; cycle < 200; ++cycle) live({});
  {
    const Reservation large = stream.reserve(6000);
    lap_and_empty();
  }
  lap_and_empty();
  const auto before = footprint();
  const std::uint64_t empty_bytes = stream.info().memory_bytes;
  std::uint64_t added = stream.info().entries_added;

  for (int cycle = 1; cycle <= 10'000; ++cycle) {
    const long lifetime = random_lifetime_ns();
    const Child child([&] {
      die_in(lifetime);
      live(patience);
    });
    ASSERT_TRUE(ends_by_sigkill(child)) << "cycle " << cycle;
    // The entries, as much again for the group's delivery states, and the spare segments.
    ASSERT_LE(stream.info().memory_bytes, empty_bytes + 3 * capacity) << "cycle " << cycle;
    if (cycle % 2500 != 0) continue;
    EXPECT_GT(stream.info().entries_added, added) << "no child lived to do any work";
    lap_and_empty();
    added = stream.info().entries_added;
    ASSERT_EQ(footprint(), before) << "cycle " << cycle;
  }
  std::cout << "10000 kills; " << ::testing::PrintToString(before) << '\n';
}

}  // namespace
}  // namespace shmq::test
