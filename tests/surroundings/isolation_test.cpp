// What containers and shared machines bring: PID namespaces, a small /dev/shm, and other users.
// These tests need privileges, and skip without them.
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

#include "surroundings/tables.hpp"
#include "surroundings/volume.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

/// A process that is PID 1 of a namespace of its own.
class PidOne {
 public:
  explicit PidOne(const std::function<void()>& body)
      : keeper_([&] {
          ASSERT_EQ(::unshare(CLONE_NEWPID), 0);
          Child init([&] {
            ASSERT_EQ(::getpid(), 1);
            body();
          });
          pid_[0] = init.pid();
          ::_exit(init.succeeds() ? 0 : 1);
        }) {
    EXPECT_TRUE(eventually([&] { return pid_[0] != 0; }));
  }

  void signal(int number) const { EXPECT_TRUE(pid_[0] != 0 && ::kill(pid_[0], number) == 0); }
  [[nodiscard]] bool succeeds() { return keeper_.succeeds(); }

 private:
  SharedArray<std::atomic<pid_t>> pid_{1};
  Child keeper_;
};

using PidNamespaceTest = RingTest;

TEST_F(PidNamespaceTest, OfTwoPeersWithPidOneOnlyTheKilledIsReaped) {
  if (!is_allowed([] { return ::unshare(CLONE_NEWPID) == 0; })) {
    GTEST_SKIP() << "making a PID namespace needs CAP_SYS_ADMIN";
  }
  const SharedArray<std::atomic<std::uint64_t>> step(1);
  const auto hold = [&](std::uint64_t key) {
    const Stream stream = attach().stream("ring");
    Holding holding(stream, key);
    step[0] = key;
    ASSERT_TRUE(eventually([&] { return step[0] == 3; }));
    holding.expect_intact_and_commit(stream);
  };
  const auto lap_as_pid_one = [&] {
    return PidOne([&] { lap(attach().stream("ring")); }).succeeds();
  };

  PidOne living([&] { hold(1); });
  ASSERT_TRUE(eventually([&] { return step[0] == 1; }));
  const auto only_living = peers_holding_memory(ring_file);
  ASSERT_TRUE(lap_as_pid_one());
  PidOne doomed([&] { hold(2); });
  ASSERT_TRUE(eventually([&] { return step[0] == 2; }));
  living.signal(SIGSTOP);
  ASSERT_TRUE(lap_as_pid_one());
  ASSERT_EQ(peers_holding_memory(ring_file).size(), 2U);
  for (const auto peer : peers_holding_memory(ring_file)) EXPECT_EQ(format::PeerPid::get(peer), 1U);

  doomed.signal(SIGKILL);
  ASSERT_FALSE(doomed.succeeds());
  ASSERT_TRUE(lap_as_pid_one());
  EXPECT_EQ(peers_holding_memory(ring_file), only_living);
  lap(ring);
  EXPECT_EQ(peers_holding_memory(ring_file), only_living);

  step[0] = 3;
  living.signal(SIGCONT);
  EXPECT_TRUE(living.succeeds());
}

class SmallShmTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!is_allowed(mount_small_shm)) GTEST_SKIP() << "a private mount needs CAP_SYS_ADMIN";
  }

  // SIGBUS would end the child, and so fail the test.
  static void in_64_mib(const std::function<void()>& body) {
    Child child([&] {
      ASSERT_TRUE(mount_small_shm());
      body();
    });
    EXPECT_TRUE(child.succeeds());
  }

  /// Fills the file system with another file, up to this many pages from the brim.
  static void leave_pages(std::uint64_t pages) {
    const int file = ::open(ballast, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const std::uint64_t most = fs::file_size(ballast) + fs::space("/dev/shm").available;
    const auto size = static_cast<off_t>(most - pages * 4 * kib);
    EXPECT_EQ(::ftruncate(file, size), 0);
    EXPECT_EQ(size == 0 ? 0 : ::posix_fallocate(file, 0, size), 0);
    ::close(file);
    EXPECT_EQ(fs::space("/dev/shm").available, pages * 4 * kib);
  }

  static constexpr const char* ballast = "/dev/shm/ballast";

 private:
  static bool mount_small_shm() {
    return enter_private_mounts() && ::mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m") == 0;
  }
};

void expect_to_drain(const Group& group, std::uint64_t count) {
  Consumer consumer = group.consumer("late");
  std::uint64_t next = 0;
  while (next < count) {
    const Batch batch = consumer.read({.count = 1000});
    ASSERT_FALSE(batch.empty()) << "after " << next << " of " << count;
    ASSERT_EQ(keys(batch), run_of(next, batch.size()));
    next += batch.size();
    ASSERT_EQ(consumer.ack(batch), batch.size());
  }
  EXPECT_TRUE(consumer.read({.block = 1ms}).empty());
  EXPECT_EQ(group.pending_summary().count, 0U);
}

TEST_F(SmallShmTest, ADefaultStreamIsFullBeforeTheFileSystemIs) {
  in_64_mib([] {
    const Stream stream = Store::open("shop").stream("s");
    const Group group = stream.group("g");
    EXPECT_EQ(stream.info().capacity, 16 * mib);
    expect_to_drain(group, fill(stream, 0, 16));
  });
}

TEST_F(SmallShmTest, FillingItIsAClearErrorAndGroupsStillGetEverything) {
  for (const std::size_t size : {40U, 3000U, 700'000U}) {
    SCOPED_TRACE(size);
    in_64_mib([size] {
      const Stream stream = Store::open("shop").stream("s", {.capacity = 1024 * mib});
      const std::array groups = {stream.group("g"), stream.group("h")};
      std::uint64_t added = 0;
      const auto add_for_ever = [&] {
        for (;; ++added) add_keyed(stream, added, size);
      };
      ASSERT_TRUE(fails_with(Errc::no_space, add_for_ever, {"/dev/shm/shop", "--shm-size"}));
      EXPECT_GT(stream.info().memory_bytes, 56 * mib);
      EXPECT_EQ(stream.length(), added);
      leave_pages(0);
      for (const Group& group : groups) expect_to_drain(group, added);

      // What they have consumed now makes room, although the capacity is far off.
      for (std::uint64_t more = 0; more < added / 2; ++more) add_keyed(stream, more, size);
      leave_pages(0);
      expect_to_drain(groups[0], added / 2);
    });
  }
}

TEST_F(SmallShmTest, StringsThatFillItCanStillBeReadAndDeleted) {
  in_64_mib([] {
    const Keys keys = Store::open("shop").keys();
    const std::string value(1000, 'v');
    leave_pages(1000);
    int count = 0;
    const auto set_for_ever = [&] {
      for (;; ++count) keys.set(std::to_string(count), value, {.ttl = 1h});
    };
    ASSERT_TRUE(fails_with(Errc::no_space, set_for_ever));
    EXPECT_GT(count, 1000);
    leave_pages(0);
    for (int name = 0; name < count; ++name) ASSERT_EQ(keys.take(std::to_string(name)), value);
    EXPECT_GT(fs::space("/dev/shm").available, mib);
  });
}

TEST_F(SmallShmTest, ATimerThatCannotBeCorrectedKeepsNoOtherKeyFromExpiring) {
  in_64_mib([] {
    const Store store = Store::open("shop");
    const Keys keys = store.keys();
    const Deadline soon =
        std::chrono::ceil<std::chrono::milliseconds>(std::chrono::system_clock::now() + 1s);
    store.stream("s");
    keys.expire_at("s", soon);
    keys.expire("s", 1h);  // Its timer stays at the first deadline.
    keys.set("k", "1", {.deadline = soon + 1ms});
    leave_pages(0);
    std::uint64_t count = 0;
    const auto set_for_ever = [&] {
      for (;; ++count) keys.set(std::to_string(count), "");
    };
    ASSERT_TRUE(fails_with(Errc::no_space, set_for_ever));
    std::this_thread::sleep_until(soon + 3ms);
    EXPECT_EQ(keys.size(), count + 1);  // It counts the strings that have not been reaped.
  });
}

// Grows each table and each kind of extent. Counts the entries that went in.
void grow_everything(std::uint64_t& added, const std::function<void(std::function<void()>)>& step) {
  const Stream stream = Store::open("shop").stream("s", {.capacity = 64 * kib});
  const Group group = stream.group("g");
  for (const std::size_t size : {16U, 16U, 5000U, 16U, 9000U}) {
    step([&] {
      add_keyed(stream, added, size);
      ++added;
    });
  }
  step([&] { static_cast<void>(stream.reserve(20 * kib)); });
  step([&] { stream.group("h").seek(Start::now()); });
  step([&] {
    for (int name = 0; name < 30; ++name) group.create_consumer(std::to_string(name));
    for (int name = 0; name < 30; ++name) group.delete_consumer(std::to_string(name));
  });
  step([&] {
    std::vector<Batch> batches;
    while (added > 0 && batches.size() < 70) batches.push_back(stream.range());
  });
  step([&] { stream.prefault(); });
}

TEST_F(SmallShmTest, RunningOutAtAnyPageIsAnErrorThatLosesNothing) {
  in_64_mib([] {
    bool refused = true;
    const auto step = [&](const std::function<void()>& call) {
      try {
        call();
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Errc::no_space) << error.what();
        refused = true;
      }
    };
    std::uint64_t pages = 0;
    for (; std::exchange(refused, false) && pages < 500; ++pages) {
      SCOPED_TRACE(pages);
      leave_pages(pages);
      std::uint64_t added = 0;
      step([&] { grow_everything(added, step); });
      leave_pages(1000);
      expect_to_drain(Store::open("shop").stream("s").group("g"), added);
      fs::remove_all("/dev/shm/shop");
    }
    EXPECT_GT(pages, 20U);
    EXPECT_LT(pages, 500U) << "no amount of room was enough";
  });
}

TEST_F(SmallShmTest, ASubscriberWithNoRoomMissesMessagesAloneAndCanStillLeave) {
  in_64_mib([] {
    const Store store = Store::open("shop");
    const std::string payload(1000, 'x');
    const std::string long_name(8000, 'n');
    Subscriber running = store.subscriber();
    running.subscribe("a");
    const auto send = [&] {
      const std::size_t deliveries = store.publish("a", payload);
      EXPECT_EQ(running.receive().size(), 1U);
      return deliveries;
    };
    for (int message = 0; message < 200; ++message) send();

    std::optional<Subscriber> idle;
    for (std::uint64_t pages = 0; !idle; ++pages) {
      leave_pages(pages);
      if (!fails_with(Errc::no_space, [&] { idle = store.subscriber(); })) break;
      EXPECT_EQ(std::distance(fs::directory_iterator("/dev/shm/shop"), {}), 4);
    }
    leave_pages(10);
    idle.value().subscribe("a");
    idle->subscribe(long_name);
    leave_pages(0);
    std::size_t taken = 0;
    for (int message = 0; message < 100; ++message) taken += send() - 1;
    const Publications messages = idle->receive({.count = all});
    EXPECT_LT(taken, 10U);
    EXPECT_EQ(messages.size(), taken);
    EXPECT_EQ(messages.missed(), 100 - taken);
    EXPECT_TRUE(fails_with(Errc::no_space, [&] { idle->subscribe_pattern(long_name); }));
    EXPECT_TRUE(idle->unsubscribe(long_name));
    EXPECT_EQ(store.channels(), std::vector<std::string>{"a"});
  });
}

TEST_F(SmallShmTest, TheDemoFits) {
#ifdef SHMQ_DEMO
  in_64_mib([] {
    ::execl(SHMQ_DEMO, SHMQ_DEMO, nullptr);
    FAIL() << "cannot run " << SHMQ_DEMO;
  });
#else
  GTEST_SKIP() << "the demo is built only with SHMQ_TOOLS";
#endif
}

struct User {
  uid_t uid;  // Also the number of a group of its own.
  bool in_team;
};
constexpr gid_t team = 61000;
constexpr User creator{61001, true};
constexpr User colleague{61002, true};
constexpr User stranger{61003, false};

class UsersTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!is_allowed([] { return become(creator); })) {
      GTEST_SKIP() << "acting as other users needs CAP_SETUID and CAP_SETGID";
    }
    fs::permissions(scratch.path(), fs::perms::all | fs::perms::sticky_bit);  // As /dev/shm is.
  }

  static Child start_as(User user, const std::function<void()>& body) {
    return Child([&] {
      ASSERT_TRUE(become(user));
      body();
    });
  }
  static void as(User user, const std::function<void()>& body) {
    EXPECT_TRUE(start_as(user, body).succeeds()) << "as uid " << user.uid;
  }

  void expect_refusal(Errc code, const StoreOptions& options,
                      std::initializer_list<std::string> words) const {
    EXPECT_TRUE(fails_with(
        code, [&] { Store::open(path, options); }, words));
  }

  ScratchDirectory scratch;
  std::string path = scratch.path() / "s";
  StoreOptions shared{.mode = 0660, .group = std::to_string(team)};

 private:
  static bool become(User user) {
    ::umask(077);
    return ::setgroups(user.in_team ? 1 : 0, &team) == 0 && ::setgid(user.uid) == 0 &&
           ::setuid(user.uid) == 0 && ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;  // Cleared by that.
  }
};

TEST_F(UsersTest, TwoUsersShareAStoreThroughAGroup) {
  Child first = start_as(creator, [&] {
    const Store store = Store::open(path, shared);
    Consumer consumer = store.stream("requests").group("g").consumer("c");
    EXPECT_EQ(keys(consumer.read({.block = patience})), run_of(1, 1));
    const Stream replies = store.stream("replies");
    EXPECT_EQ(keys(replies.group("g").consumer("c").read()), run_of(2, 1));
    add_keyed(replies, 3, mib);  // Grows the other user's file.
  });
  first.await_sleep();
  as(colleague, [&] {
    const Store store = Store::open(path, shared);
    add_keyed(store.stream("replies"), 2);
    add_keyed(store.stream("requests"), 1);
  });
  ASSERT_TRUE(first.succeeds());
  as(colleague, [&] {
    const Store store = Store::open(path, shared);
    EXPECT_EQ(keys(store.stream("replies").range()), run_of(2, 2));
    EXPECT_TRUE(store.destroy_stream("requests"));
    EXPECT_EQ(store.stream_names(), std::vector<std::string>{"replies"});
  });
}

TEST_F(UsersTest, AThirdUserIsRefusedWithPathOwnerAndMode) {
  as(creator, [&] { Store::open(path, shared); });
  as(stranger, [&] {
    for (const StoreOptions& options : {StoreOptions{}, shared}) {
      expect_refusal(Errc::permission_denied, options, {path, "owner uid 61001", "mode 02770"});
    }
  });
}

TEST_F(UsersTest, APrivateStoreShutsOutEvenTheOwnersGroup) {
  as(creator, [&] { Store::open(path); });
  as(colleague, [&] {
    expect_refusal(Errc::permission_denied, shared, {path, "owner uid 61001", "mode 0700"});
  });
}

TEST_F(UsersTest, AStorePlantedByAnotherUserIsRefused) {
  const auto expect_refusals = [&] {
    as(creator, [&] {
      expect_refusal(Errc::untrusted, {}, {path, "owner uid 61003"});
      expect_refusal(Errc::untrusted, shared, {path, "owner uid 61003"});
    });
    expect_refusal(Errc::untrusted, {}, {path, "owner uid 61003"});  // Root is not fooled either.
  };
  as(stranger, [&] {
    fs::create_directory(path);
    fs::permissions(path, fs::perms::all);
  });
  expect_refusals();
  EXPECT_TRUE(fs::is_empty(path));
  as(stranger, [&] { Store::open(path, {.mode = 0666}).stream("bait"); });
  expect_refusals();
}

TEST_F(UsersTest, ASymbolicLinkInAStoresPlaceIsRefused) {
  const fs::path target = scratch.path() / "target";
  as(stranger, [&] { fs::create_directory_symlink(target, path); });
  as(creator, [&] {
    expect_refusal(Errc::untrusted, {}, {path, "symbolic link"});
    EXPECT_FALSE(fs::exists(target));
    fs::create_directory(target);
    for (const char* ending : {"", "/", "/.", "//./"}) {
      EXPECT_TRUE(fails_with(Errc::untrusted, [&] { Store::open(path + ending); })) << ending;
    }
    EXPECT_TRUE(fs::is_empty(target));
  });
}

TEST_F(UsersTest, ASymbolicLinkInASharedStoreIsNotFollowed) {
  const fs::path secret = scratch.path() / "secret";
  as(creator, [&] {
    Store::open(path, shared);
    std::ofstream(secret) << "secret";
  });
  as(colleague, [&] { fs::create_symlink(secret, path + "/s.stream"); });
  as(creator, [&] {
    const Store store = Store::open(path, shared);
    EXPECT_TRUE(fails_with(Errc::untrusted, [&] { store.stream("s"); }, {"symbolic link"}));
  });
  as(colleague, [&] { fs::rename(path + "/s.stream", path + "/store"); });
  as(creator, [&] { expect_refusal(Errc::untrusted, shared, {"symbolic link"}); });
  EXPECT_EQ(fs::file_size(secret), 6U);
}

}  // namespace
}  // namespace shmq::test
