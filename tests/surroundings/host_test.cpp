// Hosts that lock their memory, run in a sandbox or under a memory limit, or fork at any time.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include <shmq/observer.hpp>
#include <shmq/snapshot.hpp>

#include "os/mapping.hpp"
#include "support/files.hpp"
#include "support/trials.hpp"
#include "surroundings/volume.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

class HostTest : public ::testing::Test {
 protected:
  static void in_child(const std::function<void()>& body) { EXPECT_TRUE(Child(body).succeeds()); }

  /// Makes every kind of file. The handles keep them mapped.
  struct Usage {
    explicit Usage(const fs::path& path) : store(Store::open(path.native())) {
      for (int name = 0; name < 10; ++name) {
        streams.push_back(store.stream(std::to_string(name)));
        add_keyed(streams.back(), 0);
        static_cast<void>(streams.back().group("g").consumer("c").read());
      }
      subscriber.subscribe("news");
      require(store.publish("news", "x") == 1, "the message is lost");
      store.keys().set("k", "v");
    }

    Store store;
    std::vector<Stream> streams;
    Subscriber subscriber = store.subscriber();
  };

  [[nodiscard]] std::uint64_t memory_bytes() const {
    return Observer::open(path.native()).store().memory_bytes;
  }

  [[nodiscard]] std::uint64_t usual_memory_bytes() const {
    const Usage usage(path);
    const std::uint64_t bytes = memory_bytes();
    fs::remove_all(path);
    return bytes;
  }

  ScratchDirectory scratch;
  fs::path path = scratch.path() / "s";
};

std::uint64_t status_kib(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  std::uint64_t value = 0;
  status >> value;
  return value;
}

class LockingHost : public HostTest {
 protected:
  void SetUp() override {
    if (!is_allowed([] { return ::mlockall(MCL_CURRENT) == 0 && ::setuid(61001) == 0; })) {
      GTEST_SKIP() << "it needs CAP_IPC_LOCK and CAP_SETUID";
    }
  }
};

TEST_F(LockingHost, TakesOnlyThePagesInUseAndLocksThose) {
  const std::uint64_t usual = usual_memory_bytes();
  in_child([&] {
    ASSERT_EQ(::mlockall(MCL_CURRENT | MCL_FUTURE), 0);
    const Usage usage(path);
    EXPECT_EQ(memory_bytes(), usual);
    const Batch batch = usage.streams[0].range();
    auto* const entry = const_cast<std::byte*>(batch[0].payload().data());
    EXPECT_NE(::madvise(os::from_page_start({entry, 1}).data(), 1, MADV_COLD), 0) << "not locked";
  });
}

TEST_F(LockingHost, NeedsNoneOfASmallLimit) {
  const std::uint64_t usual = usual_memory_bytes();
  fs::permissions(scratch.path(), fs::perms::all);
  in_child([&] {
    const rlimit limit{8 * mib, 8 * mib};
    ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    ASSERT_EQ(::setuid(61001), 0);
    ASSERT_EQ(::mlockall(MCL_FUTURE), 0);
    const Usage usage(path);
    EXPECT_EQ(memory_bytes(), usual);
    EXPECT_LT(status_kib("VmLck:"), 512U) << "only the heap may have grown";

    while (::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
    }
    try {
      usage.store.stream("one more");
      ADD_FAILURE() << "it mapped a file past the limit";
    } catch (const Error& error) {
      EXPECT_NE(std::string_view(error.what()).find("ulimit -l"), std::string::npos)
          << error.what();
    }
  });
}

TEST_F(LockingHost, ThatLocksAfterOpeningFillsNoHolesOfItsStreams) {
  const auto has_guard_pages = [] {
    void* const page = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return ::madvise(page, 1, 102) == 0 && ::getpagesize() == 4096;  // MADV_GUARD_INSTALL
  };
  if (!is_allowed(has_guard_pages)) GTEST_SKIP() << "it needs Linux 6.15, and pages of 4 KiB";
  in_child([&] {
    const Usage usage(path);
    add_keyed(usage.streams[0], 0, 20 * mib);  // In a later zone of its file.
    const auto of_streams = [&] {
      std::uint64_t bytes = 0;
      for (const Stream& stream : usage.streams) bytes += stream.info().memory_bytes;
      return bytes;
    };
    const std::uint64_t before = of_streams();
    const std::uint64_t of_store = memory_bytes();
    ASSERT_EQ(::mlockall(MCL_CURRENT | MCL_FUTURE), 0);
    EXPECT_EQ(of_streams(), before);
    EXPECT_LT(memory_bytes(), of_store + 256 * kib);
    EXPECT_EQ(usage.streams[0].length(), 2U);
  });
}

// Makes one system call return `error` without running, if an argument has these bits.
void fake_system_call(std::uint32_t number, unsigned argument, std::uint32_t mask,
                      std::uint32_t bits, std::uint32_t error) {
  const auto offset =
      static_cast<std::uint32_t>(offsetof(seccomp_data, args) + argument * sizeof(std::uint64_t));
  std::array<sock_filter, 7> steps{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ, 0, 4, number},
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offset},
      {BPF_ALU | BPF_AND, 0, 0, mask},
      {BPF_JMP | BPF_JEQ, 0, 1, bits},
      {BPF_RET, 0, 0, SECCOMP_RET_ERRNO | error},
      {BPF_RET, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program{steps.size(), steps.data()};
  require(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "cannot install a seccomp filter");
}

using SandboxedHost = HostTest;

TEST_F(SandboxedHost, NeedsNeitherProcNorDevNorUnnamedFiles) {
  if (!is_allowed([] { return ::chroot("/") == 0; })) GTEST_SKIP() << "it needs CAP_SYS_CHROOT";
  in_child([&] {
    ASSERT_EQ(::chroot(scratch.path().c_str()), 0);
    fake_system_call(SYS_openat, 2, O_TMPFILE, O_TMPFILE, EOPNOTSUPP);
    const Usage usage("/s");
    EXPECT_TRUE(usage.store.rename("0", "zero"));
    save_snapshot("/s", "/file");
    EXPECT_EQ(load_snapshot("/copy", "/file").entries, 10U);
    EXPECT_EQ(Observer::open("/copy").keys().size(), 11U);
  });
}

TEST_F(SandboxedHost, IsRefusedWhereLocksDoNotHold) {
  in_child([&] {
    fake_system_call(SYS_fcntl, 1, UINT32_MAX, F_OFD_SETLK, 0);
    EXPECT_TRUE(fails_with(Errc::unsupported, [&] { Store::open(path.native()); },
                           {"lock", "does not hold"}));
  });
}

TEST_F(SandboxedHost, IsRefusedWherePagesCannotBeAllocated) {
  in_child([&] {
    fake_system_call(SYS_fallocate, 1, 0, 0, EOPNOTSUPP);
    EXPECT_TRUE(fails_with(Errc::unsupported, [&] { Store::open(path.native()); }, {"fallocate"}));
  });
  EXPECT_TRUE(fs::is_empty(path));
}

TEST_F(HostTest, AFileSizeLimitIsAnErrorAndNoSignal) {
  add_keyed(Store::open(path.native()).stream("s"), 0, 4 * mib);
  in_child([&] {
    const rlimit limit{mib, mib};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    EXPECT_THROW(save_snapshot(path.native(), scratch.path() / "file"), Error);
  });
}

TEST_F(HostTest, AnOpenStoreHasTheLockThatKeepsTmpfilesFromAgeingIt) {
  std::optional<Store> store = Store::open(path.native());
  const int cleaner = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  EXPECT_NE(::flock(cleaner, LOCK_EX | LOCK_NB), 0);
  store.reset();
  EXPECT_EQ(::flock(cleaner, LOCK_EX | LOCK_NB), 0);
  ::close(cleaner);
}

TEST_F(HostTest, ThatLockIsTakenAgainAfterItsDescriptorWasClosed) {
  in_child([&] {
    const Store store = Store::open(path.native());
    ::closefrom(3);
    store.stream("s");
    EXPECT_NE(::flock(::open(path.c_str(), O_RDONLY | O_CLOEXEC), LOCK_EX | LOCK_NB), 0);
  });
}

// A segment starts on a page of the format's, which need not be one of the machine's.
TEST_F(HostTest, PrefaultingTakesBytesThatStartInsideAPage) {
  const std::size_t size = 64 * os::page_size();
  const SharedArray<std::byte> memory(size);
  os::populate(memory.items().subspan(100));
  std::vector<unsigned char> resident(64);
  ASSERT_EQ(::mincore(memory.items().data(), size, resident.data()), 0);
  EXPECT_EQ(std::ranges::count(resident, 1), 64);
}

std::atomic<int> stage_of_fork{0};

void stall_fork_on_request() {
  int requested = 1;
  if (!stage_of_fork.compare_exchange_strong(requested, 2)) return;
  while (stage_of_fork == 2) std::this_thread::sleep_for(1ms);
}

// Registered before the library's handler, and so run after it.
[[gnu::section(".preinit_array"), gnu::used]] void (*const register_early)() = [] {
  ::pthread_atfork(stall_fork_on_request, nullptr, nullptr);
};

TEST_F(HostTest, AForkThatIsStalledHoldsUpNoPushPopPublishOrGet) {
  in_child([&] {
    const Store store = Store::open(path.native());
    Subscriber subscriber = store.subscriber();
    subscriber.subscribe("news");
    store.keys().set("k", "v");
    stage_of_fork = 1;
    const std::jthread forker([] { EXPECT_TRUE(Child([] {}).succeeds()); });
    ASSERT_TRUE(eventually([] { return stage_of_fork == 2; }));
    ::alarm(30);
    EXPECT_FALSE(store.list("absent").pop(Side::left));
    store.list("new").push(Side::left, "element");
    EXPECT_EQ(store.list("new").pop(Side::left), "element");  // Also removes its file.
    EXPECT_EQ(store.publish("news", "x"), 1U);
    EXPECT_EQ(store.keys().get("k"), "v");
    stage_of_fork = 3;
  });
}

TEST_F(HostTest, AForkThatWaitsForItsCallerMakesAnOpenFailAndNotHang) {
  in_child([&] {
    stage_of_fork = 1;
    const std::jthread forker([] { EXPECT_TRUE(Child([] {}).succeeds()); });
    ASSERT_TRUE(eventually([] { return stage_of_fork == 2; }));
    EXPECT_THROW(Store::open(path.native()), Error);
    stage_of_fork = 3;
  });
}

class LimitedHost : public HostTest {
 protected:
  void SetUp() override {
    if (const auto reason = why_not_mountable("tmpfs")) GTEST_SKIP() << *reason;
  }

  /// Covers the system's files about cgroups with these, whose names start at the root.
  static void pretend(const std::map<fs::path, std::string>& files) {
    ASSERT_TRUE(enter_private_mounts());
    for (const char* covered : {"/proc", "/sys/fs"}) {
      ASSERT_EQ(::mount("none", covered, "tmpfs", 0, ""), 0);
    }
    for (const auto& [name, text] : files) {
      fs::create_directories(name.parent_path());
      std::ofstream(name) << text;
    }
  }

  [[nodiscard]] std::uint64_t default_capacity() const {
    return Store::open(path.native()).stream("s").info().capacity;
  }

  [[nodiscard]] std::string warnings() const {
    std::string text;
    for (const Finding& finding : Observer::open(path.native()).check()) text += finding.problem;
    return text;
  }
};

TEST_F(LimitedHost, GetsAQuarterOfTheLowestLimitAboveIt) {
  in_child([&] {
    pretend({{"/proc/self/cgroup", "0::/pod/box/task\n"},
             {"/sys/fs/cgroup/pod/memory.max", std::to_string(40 * mib) + '\n'},
             {"/sys/fs/cgroup/pod/box/memory.max", std::to_string(48 * mib) + '\n'},
             {"/sys/fs/cgroup/pod/box/task/memory.max", "max\n"},
             {"/sys/fs/cgroup/other/memory.max", "4096\n"}});
    EXPECT_EQ(default_capacity(), 10 * mib);
  });
}

TEST_F(LimitedHost, OfVersionOneSeesItsOwnGroupAtTheMountPoint) {
  in_child([&] {
    pretend({{"/proc/self/cgroup", "5:cpu:/docker/1\n4:memory:/docker/1\n"},
             {"/sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(32 * mib) + '\n'}});
    EXPECT_EQ(default_capacity(), 8 * mib);
  });
}

TEST_F(LimitedHost, IsWarnedWhenItsKeysMayOutgrowWhatIsLeft) {
  Store::open(path.native()).stream("s", {.capacity = 20 * mib});
  for (const std::uint64_t cached : {0U, 30U}) {
    in_child([&] {
      pretend({{"/sys/fs/cgroup/memory.max", std::to_string(64 * mib)},
               {"/sys/fs/cgroup/memory.current", std::to_string(54 * mib)},
               {"/sys/fs/cgroup/memory.stat",
                "anon 1\ninactive_file " + std::to_string(cached * mib) + "\nactive_file 0\n"}});
      EXPECT_EQ(warnings().find("memory limit leaves 10 MiB") != std::string::npos, cached == 0)
          << warnings();
      EXPECT_EQ(warnings().find("cgroup") != std::string::npos, cached == 0) << warnings();
    });
  }
}

}  // namespace
}  // namespace shmq::test
