// Stores on real file systems: a container's overlay, disks that others fill, copies, and volumes
// that are lost. A SIGBUS ends the test's child, and so fails the test.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include <shmq/observer.hpp>

#include "support/files.hpp"
#include "surroundings/tables.hpp"
#include "surroundings/volume.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

class VolumeTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const auto reason = why_not_mountable(GetParam())) GTEST_SKIP() << *reason;
  }

  void on_volume(const std::function<void(const Volume&)>& body) {
    Child child([&] {
      ASSERT_TRUE(enter_private_mounts());
      const Volume volume(GetParam());
      path = volume.path() / "store";
      Child user([&] { body(volume); });  // So that the volume is cleared away after a SIGBUS too.
      EXPECT_TRUE(user.succeeds());
    });
    EXPECT_TRUE(child.succeeds());
  }

  [[nodiscard]] Store open() const {
    return Store::open(path.native(), {.sync = SyncPolicy::never()});
  }

  static constexpr std::uint64_t backlog = 60'000;

  /// One of each kind of key, with work waiting in it.
  void stock() const {
    const Store store = open();
    const Stream stream = store.stream("s");
    stream.group("g").create_consumer("c");
    List list = store.list("l");
    for (std::uint64_t key = 0; key < backlog; ++key) add_keyed(stream, key, 100);
    for (int element = 0; element < 5000; ++element) list.push(Side::right, "element");
    for (int name = 0; name < 2000; ++name)
      store.keys().set(std::to_string(name), "v", {.ttl = 1h});
    store.sync();
  }

  static void expect_to_drain(const Store& store) {
    const Stream stream = store.stream("s");
    Consumer consumer = stream.group("g").consumer("c");
    for (std::uint64_t next = 0; next < backlog;) {
      const Batch batch = consumer.read({.count = 1000});
      ASSERT_EQ(stream.group("g").pending_summary().count, 1000U);
      ASSERT_EQ(keys(batch), run_of(next, 1000));
      next += consumer.ack(batch);
    }
    EXPECT_EQ(stream.trim_to_length(0), backlog);
    EXPECT_EQ(store.list("l").pop_batch(Side::left, {.count = all}).size(), 5000U);
    for (int name = 0; name < 2000; ++name) ASSERT_EQ(store.keys().take(std::to_string(name)), "v");
  }

  [[nodiscard]] std::uint64_t session() const {
    return read_word<std::uint64_t>(path / "store",
                                    offsetof(format::StoreFile, durability.session));
  }

  fs::path path;
};

const auto by_type = [](const auto& test) { return test.param; };

using AnyVolume = VolumeTest;

TEST_P(AnyVolume, TheLivingKeepTheirMemoryAndTheDeadLoseIt) {
  on_volume([&](const Volume&) {
    const Stream ring =
        open().stream("ring", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
    const auto lap = [&] {
      const Stream own = open().stream("ring");
      for (int count = 0; count < 1000; ++count) add_keyed(own, 0, 200);
    };
    add_keyed(ring, 7);
    const Batch held = ring.range();
    ASSERT_TRUE(Child(lap).succeeds());
    EXPECT_EQ(keys(held), run_of(7, 1));
    EXPECT_EQ(Observer::open(path.native()).store().peers.size(), 1U);

    // Its child outlives it, and must not keep it alive.
    const SharedArray<std::atomic<pid_t>> orphan(1);
    Child doomed([&] {
      const Batch newest = open().stream("ring").reverse_range({.count = 1});
      if (::fork() == 0) {
        orphan[0] = ::getpid();
        ::alarm(60);
        ::pause();
      }
      stop_here();
    });
    doomed.await_pause();
    ASSERT_TRUE(eventually([&] { return orphan[0] != 0; }));
    lap();
    EXPECT_EQ(peers_holding_memory(path / "ring.stream").size(), 2U);
    doomed.kill();
    lap();
    EXPECT_EQ(peers_holding_memory(path / "ring.stream").size(), 1U);
    ::kill(orphan[0], SIGKILL);
  });
}

TEST_P(AnyVolume, AProcessThatClosesEveryDescriptorGoesOnSafely) {
  on_volume([&](const Volume&) {
    const Stream ring =
        open().stream("ring", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
    ::closefrom(3);
    add_keyed(ring, 7);
    const Batch held = ring.range();
    Child writer([&] {
      const Stream own = open().stream("ring");
      for (int count = 0; count < 1000; ++count) add_keyed(own, 0, 200);
    });
    ASSERT_TRUE(writer.succeeds());
    EXPECT_EQ(keys(held), run_of(7, 1));
  });
}

TEST_P(AnyVolume, RemovalIsNoticed) {
  on_volume([&](const Volume&) {
    const Store store = open();
    fs::remove_all(path);
    EXPECT_TRUE(fails_with(Errc::removed, [&] { store.stream("s"); }));
  });
}

INSTANTIATE_TEST_SUITE_P(On, AnyVolume,
                         ::testing::Values("tmpfs", "ext4", "xfs", "btrfs", "overlay"), by_type);

using FullVolume = VolumeTest;

// The copy lacks every page that held only zeroes, and on some file systems shares the rest.
TEST_P(FullVolume, ACopyAndItsOriginalGiveErrorsWhenFullAndDrainOnceOpened) {
  on_volume([&](const Volume& volume) {
    stock();
    const std::array stores{path, volume.path() / "copy"};
    run_program({"cp", "-a", path, stores[1]});
    volume.fill();
    for (const fs::path& store : stores) {
      path = store;
      try {
        Consumer consumer = open().stream("s").group("g").consumer("c");
        while (!consumer.read().empty()) {
        }
        open().stream("s").group("g").seek(Start::oldest());
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Errc::no_space) << error.what();
      }
    }
    volume.free_room();
    const Store copy = open();
    ASSERT_EQ(copy.keys().size(), 2002U);  // Opens every file.
    volume.fill();
    expect_to_drain(copy);
  });
}

TEST_P(FullVolume, ACopiedTokenTableThatIsAllocatedInPartTakesTokens) {
  on_volume([&](const Volume& volume) {
    const auto open_ring = [&] {
      return open().stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
    };
    const auto add_producers = [](const Stream& stream, int from, int to) {
      for (; from < to; ++from) stream.add({{"k", "v"}}, {.token = {std::to_string(from), "t"}});
    };
    const auto growth = [&] {
      return read_word<std::uint64_t>(path / "s.stream",
                                      offsetof(format::StreamHeader, tokens.growth));
    };
    int producers = 0;
    for (const Stream stream = open_ring(); growth() == 0; ++producers) {
      add_producers(stream, producers, producers + 1);
    }
    const std::uint64_t before = growth();
    if (GetParam() != "tmpfs") {
      volume.remount();
      open_ring();
      EXPECT_EQ(growth(), before) << "a recovery has made the table grow";
    }
    run_program({"cp", "-a", "--sparse=always", "--reflink=never", path, volume.path() / "copy"});
    path = volume.path() / "copy";
    const Stream copy = open_ring();
    volume.fill();
    add_producers(copy, producers, producers + 500);
  });
}

INSTANTIATE_TEST_SUITE_P(On, FullVolume, ::testing::Values("tmpfs", "ext4", "xfs", "overlay"),
                         by_type);

using FullDisk = VolumeTest;

TEST_P(FullDisk, EverythingDrainsAfterARemount) {
  on_volume([&](const Volume& volume) {
    stock();
    volume.fill();
    volume.remount();
    volume.fill();
    expect_to_drain(open());
  });
}

TEST_P(FullDisk, EverythingDrainsFromAColdCache) {
  on_volume([&](const Volume& volume) {
    stock();
    volume.fill();
    for (const std::string& name : files_in(path)) {
      const int file = ::open((path / name).c_str(), O_RDONLY | O_CLOEXEC);
      ASSERT_EQ(::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), 0);
      ::close(file);
    }
    expect_to_drain(open());
  });
}

TEST_P(FullDisk, EverythingDrainsAfterABackupHasReadTheFiles) {
  on_volume([&](const Volume& volume) {
    stock();
    volume.remount();
    volume.fill();
    for (const std::string& name : files_in(path)) {
      std::ifstream(path / name).ignore(std::numeric_limits<std::streamsize>::max());
    }
    expect_to_drain(open());
  });
}

TEST_P(FullDisk, ACopyOfAStoreInUseCostsItsUsersNoSignal) {
  on_volume([&](const Volume& volume) {
    stock();
    const Store store = open();
    const Stream stream = store.stream("s");
    ASSERT_EQ(store.keys().get("0"), "v");
    store.sync();
    run_program({"cp", "-a", path, volume.path() / "copy"});
    volume.fill();
    std::this_thread::sleep_for(1100ms);  // Handles look at the disk about once a second.
    for (const auto& write : std::initializer_list<std::function<void()>>{
             [&] { store.keys().remove("0"); }, [&] { stream.trim_to_length(backlog); }}) {
      try {
        write();
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Errc::no_space) << error.what();
      }
    }
    fs::remove_all(volume.path() / "copy");
    volume.free_room();
    EXPECT_EQ(keys(stream.range()), run_of(0, backlog));
  });
}

TEST_P(FullDisk, AddsFailAndLoseNothing) {
  on_volume([&](const Volume& volume) {
    stock();
    const Stream stream = open().stream("s", {.capacity = 1024 * mib});
    volume.fill();
    std::uint64_t added = backlog;
    EXPECT_TRUE(fails_with(Errc::no_space, [&] {
      for (;; ++added) add_keyed(stream, added, 100);
    }));
    EXPECT_EQ(keys(stream.range()), run_of(0, added));
  });
}

INSTANTIATE_TEST_SUITE_P(On, FullDisk, ::testing::Values("ext4", "xfs", "overlay"), by_type);

using LostVolume = VolumeTest;

void expect_recovery_after_losing(const Volume& volume, const fs::path& path) {
  Child writer([&] {
    const Store store = Store::open(path.native());
    const Stream stream = store.stream("s");
    for (std::uint64_t key = 0; key < 400; ++key) {
      add_keyed(stream, key, 300);
      if (key == 99) store.sync();
    }
    // The header reaches the disk, and the table that it refers to does not.
    const int file = ::open((path / "s.stream").c_str(), O_RDWR | O_CLOEXEC);
    ASSERT_EQ(::msync(::mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, file, 0), 4096, MS_SYNC), 0);
    volume.cut_off();
    ::_exit(0);
  });
  ASSERT_TRUE(writer.succeeds());
  volume.remount();
  const Stream stream = Store::open(path.native()).stream("s");
  add_keyed(stream, 400, 300);
  EXPECT_EQ(keys(stream.range()), run_of(0, 401));
}

TEST_P(LostVolume, IsRecoveredWithoutAReboot) {
  on_volume([&](const Volume& volume) { expect_recovery_after_losing(volume, path); });
}

// Every first opener then has to assume that there was a reboot.
void hide_boot() {
  for (const char* hidden : {"/proc/sys", "/sys/fs"}) {
    ASSERT_EQ(::mount("none", hidden, "tmpfs", 0, ""), 0);
  }
}

TEST_P(LostVolume, IsRecoveredWhereTheSystemHidesItsBoot) {
  on_volume([&](const Volume& volume) {
    hide_boot();
    expect_recovery_after_losing(volume, path);
    const std::uint64_t before = session();
    const Store first = Store::open(path.native());
    const std::uint64_t after = session();
    EXPECT_NE(after, before) << "nothing shows that there was no reboot";
    Store::open(path.native());
    EXPECT_EQ(session(), after) << "a living peer shows it";
  });
}

TEST_P(LostVolume, IsNotRecoveredUnderADaemonThatHasYetToUseIt) {
  on_volume([&](const Volume&) {
    hide_boot();
    for (const bool closes_descriptors : {false, true}) {
      const SharedArray<std::atomic<int>> stage(1);
      std::optional<Stream> inherited = open().stream(closes_descriptors ? "a" : "b");
      const std::uint64_t before = session();
      Child daemon([&] {
        if (closes_descriptors) ::closefrom(3);
        stage[0] = 1;
        ASSERT_TRUE(eventually([&] { return stage[0] == 2; }));
        if (closes_descriptors && GetParam() == "overlay") {  // No lock outlives a descriptor.
          EXPECT_TRUE(fails_with(Errc::removed, [&] { add_keyed(*inherited, 0); }, {"recovered"}));
        } else {
          add_keyed(*inherited, 0);
          EXPECT_EQ(session(), before);
        }
      });
      ASSERT_TRUE(eventually([&] { return stage[0] == 1; }));
      inherited.reset();
      const Store other = open();
      stage[0] = 2;
      EXPECT_TRUE(daemon.succeeds());
    }
  });
}

TEST_P(LostVolume, IsRecoveredFromTheDiskAndNotTheCacheAfterAFailedSync) {
  on_volume([&](const Volume& volume) {
    hide_boot();
    const std::string lost = "never reached the disk";
    {
      const Store store = open();
      add_keyed(store.stream("s"), 0, 20'000);
      store.keys().set("kept", std::string(20'000, 'x'));
      store.sync();
      store.stream("s").add(Message::raw(lost));
      store.keys().set("lost", lost);
    }
    run_program({"sync", "-f", path});
    volume.lose_from_disk(lost);
    write_word<std::uint32_t>(path / "s.stream",
                              offsetof(format::StreamHeader, durability.whole.clock.failed), 1);
    write_word<std::uint32_t>(path / "store",
                              offsetof(format::StoreFile, keys.strings.clock.failed), 1);
    EXPECT_EQ(open().stream("s").length(), 1U);
    EXPECT_EQ(open().keys().get("lost"), std::nullopt);
  });
}

INSTANTIATE_TEST_SUITE_P(On, LostVolume, ::testing::Values("ext4", "xfs", "overlay"), by_type);

using BoundVolume = VolumeTest;

TEST_P(BoundVolume, NeedsNoRecoveryThroughAnotherMount) {
  on_volume([&](const Volume&) {
    open().stream("s");
    ASSERT_TRUE(enter_private_mounts());  // As a container or a hardened service has.
    EXPECT_FALSE(Observer::open(path.native()).store().awaits_recovery);
  });
}

INSTANTIATE_TEST_SUITE_P(On, BoundVolume, ::testing::Values("ext4", "xfs"), by_type);

using ContainerImage = VolumeTest;

TEST_P(ContainerImage, MayBringAStoreInItsLowerLayer) {
  on_volume([&](const Volume& volume) {
    path = volume.lower_layer() / "store";
    stock();
    volume.remount();
    path = volume.path() / "store";
    const Store store = open();
    EXPECT_TRUE(store.rename("s", "t"));
    EXPECT_TRUE(store.rename("t", "s"));
    expect_to_drain(store);
  });
}

INSTANTIATE_TEST_SUITE_P(On, ContainerImage, ::testing::Values("overlay"), by_type);

using CopyOnWrite = VolumeTest;

TEST_P(CopyOnWrite, IsTurnedOffForTheStoresFiles) {
  on_volume([&](const Volume&) {
    stock();
    for (const std::string& name : files_in(path)) {
      int flags = 0;
      const int file = ::open((path / name).c_str(), O_RDONLY | O_CLOEXEC);
      ASSERT_EQ(::ioctl(file, FS_IOC_GETFLAGS, &flags), 0);
      EXPECT_NE(flags & FS_NOCOW_FL, 0) << name;
      ::close(file);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(On, CopyOnWrite, ::testing::Values("btrfs"), by_type);

using UnfitVolume = VolumeTest;

TEST_P(UnfitVolume, IsRefusedByNameAndLeftAsItWas) {
  on_volume([&](const Volume& volume) {
    EXPECT_TRUE(
        fails_with(Errc::unsupported, [&] { static_cast<void>(open()); }, {GetParam(), path}));
    EXPECT_TRUE(fs::is_empty(volume.path()));
  });
}

INSTANTIATE_TEST_SUITE_P(On, UnfitVolume, ::testing::Values("ramfs", "hugetlbfs"), by_type);

}  // namespace
}  // namespace shmq::test
