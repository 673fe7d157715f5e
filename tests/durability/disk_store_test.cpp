// Sync policies, failing disks, damage, and who recovers a store.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "durability/fixture.hpp"
#include "faults/tracer.hpp"
#include "format/store_file.hpp"
#include "format/stream_file.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

class DiskTest : public DiskFixture {
 protected:
  void damage(std::uint64_t key) const { damage_in_file(path / "s.stream", make_payload(key, 64)); }
};

TEST_F(DiskTest, AStoreInMemoryIgnoresThePolicy) {
  disk.reset();
  const Store store = open({.sync = SyncPolicy::always()});
  EXPECT_FALSE(store.is_durable());
  EXPECT_EQ(store.sync_policy(), SyncPolicy::never());
}

TEST_F(DiskTest, ThePolicyIsAlwaysUntilOneIsChosenAndIsThenKept) {
  EXPECT_TRUE(open().is_durable());
  EXPECT_EQ(open().sync_policy(), SyncPolicy::always());
  static_cast<void>(open({.sync = SyncPolicy::every(2s)}));
  change_boot(path);
  EXPECT_EQ(open().sync_policy(), SyncPolicy::every(2s));
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] { static_cast<void>(open({.sync = SyncPolicy::never()})); }));
  EXPECT_TRUE(
      fails_with(Errc::invalid_argument, [&] { open().set_sync_policy(SyncPolicy::every(0s)); }));
  open().set_sync_policy(SyncPolicy::never());
  EXPECT_EQ(open({.sync = SyncPolicy::every(2s)}).sync_policy(), SyncPolicy::never());
}

TEST_F(DiskTest, AnIntervalIsKeptForAWriterThatFallsSilent) {
  const Store store = open({.sync = SyncPolicy::every(20ms)});
  const Stream stream = store.stream("s");
  List list = store.list("l");
  using format::StreamHeader;
  const auto write_and_await_sync = [&](const char* file, std::uint64_t dirty,
                                        const std::function<void()>& write) {
    const auto is_clean = [&] { return read_word<std::uint32_t>(path / file, dirty) == 0; };
    for (int round = 0; round < 2; ++round) {
      do {
        write();
      } while (is_clean());
      EXPECT_TRUE(eventually(is_clean)) << file;
    }
  };
  const auto write_to_each = [&] {
    constexpr auto of_log = offsetof(StreamHeader, durability.whole.clock.dirty);
    write_and_await_sync("s.stream", of_log, [&] { add_keyed(stream, 0); });
    write_and_await_sync("l.stream", of_log, [&] { list.push(Side::left, "element"); });
    write_and_await_sync("store", offsetof(format::StoreFile, keys.strings.clock.dirty),
                         [&] { store.keys().increment("k"); });
  };
  write_to_each();
  EXPECT_TRUE(Child(write_to_each).succeeds());  // It has none of its parent's threads.
}

TEST_F(DiskTest, TheFlusherClosesNoFileThatTheHostOpensDuringASync) {
  Child host([&] {
    std::atomic<int> stage = 0;
    {
      const Stream stream = open({.sync = SyncPolicy::every(50ms)}).stream("s");
      disk->on_sync = [&stage, main = std::this_thread::get_id()] {
        if (std::this_thread::get_id() == main || stage != 0) return 0;
        stage = 1;
        while (stage == 1) std::this_thread::yield();
        return 0;
      };
      const auto dirty = offsetof(format::StreamHeader, durability.whole.clock.dirty);
      ASSERT_TRUE(eventually([&] {
        if (read_word<std::uint32_t>(path / "s.stream", dirty) == 0) add_keyed(stream, 0);
        return stage == 1;
      }));
      ::closefrom(3);
      while (::dup(STDERR_FILENO) < 30) {
      }
      stage = 2;
    }
    for (int number = 3; number <= 30; ++number) EXPECT_NE(::fcntl(number, F_GETFD), -1) << number;
  });
  EXPECT_TRUE(host.succeeds());
}

TEST_F(DiskTest, NoOtherPolicyStartsAThread) {
  const Store store = open();
  const Stream stream = store.stream("s");
  for (const SyncPolicy policy :
       {SyncPolicy::always(), SyncPolicy::never(), SyncPolicy::every(1h)}) {
    EXPECT_EQ(files_in("/proc/self/task").size(), 1U);
    store.set_sync_policy(policy);
    add_keyed(stream, 0);
    add_keyed(stream, 1);
  }
  EXPECT_EQ(files_in("/proc/self/task").size(), 2U);
}

TEST_F(DiskTest, AnIntervalIsKeptByWritersAndByWhoeverCloses) {
  std::optional<Stream> stream = open({.sync = SyncPolicy::every(1h)}).stream("s");
  const unsigned before = syncs[0];
  add_keyed(*stream, 0);
  const unsigned after_first = syncs[0];
  EXPECT_GT(after_first, before);
  for (std::uint64_t key = 1; key < 1000; ++key) add_keyed(*stream, key);
  EXPECT_EQ(syncs[0], after_first);
  stream.reset();
  EXPECT_EQ(syncs[0], after_first + 1);
}

TEST_F(DiskTest, ABlockedReaderSyncsForAWriterThatHasDied) {
  const Stream stream = open({.sync = SyncPolicy::every(1h)}).stream("s");
  Child writer([&] { add_keyed(stream, 0), add_keyed(stream, 1), stop_here(); });
  writer.await_pause();
  writer.kill();
  // Only the policy's own word is changed, since set_sync_policy() would sync.
  const std::uint64_t every_ms =
      format::sync_chosen | format::SyncModeBits::put(1) | format::SyncIntervalMs::put(1);
  write_word(path / "store", offsetof(format::StoreFile, durability.policy), every_ms);
  const unsigned before = syncs[0];
  const Child reader([&] { stream.reader(Start::now()).read({.block = forever}); });
  EXPECT_TRUE(eventually([&] { return syncs[0] > before; }));
}

TEST_F(DiskTest, WritersShareASync) {
  constexpr unsigned writers = 8;
  const Stream stream = open().stream("s");
  add_keyed(stream, 0);
  // A sync lasts until all have committed, so no writer needs more than the one after it.
  disk->on_sync = [&] {
    ++syncs[0];
    return eventually([&] { return stream.length() == 1 + writers; }) ? 0 : EIO;
  };
  syncs[0] = 0;
  std::vector<Child> children;
  {
    // Tell them that a sync takes long, or they would soon stop waiting for one another.
    const auto quick =
        std::exchange(disk->on_sync, [] { return std::this_thread::sleep_for(150ms), 0; });
    stream.remove(add_keyed(stream, 0));
    disk->on_sync = quick;
  }
  for (unsigned key = 1; key <= writers; ++key)
    children.emplace_back([&] { add_keyed(stream, key); });
  for (Child& child : children) EXPECT_TRUE(child.succeeds());
  EXPECT_LT(syncs[0], writers);
}

TEST_F(DiskTest, AWriterThatStopsInItsSyncHoldsUpNobody) {
  const Stream stream = open().stream("s");
  Consumer consumer = stream.group("g").consumer("c");
  std::vector<Child> stopped;
  for (const bool adds : {true, false}) {
    stopped
        .emplace_back([&] {
          disk->on_sync = [] { return stop_here(), 0; };
          adds ? static_cast<void>(add_keyed(stream, 0)) : stream.sync();
        })
        .await_pause();
  }
  const unsigned before = syncs[0];
  add_keyed(stream, 1);
  EXPECT_EQ(consumer.ack(consumer.read()), 2U);
  EXPECT_GE(syncs[0], before + 3);
}

TEST_F(DiskTest, AFailedSyncIsReportedUntilTheNextBoot) {
  {
    const Stream stream = open().stream("s");
    Consumer consumer = stream.group("g").consumer("c");
    add_keyed(stream, 0);
    disk->on_sync = [] { return EIO; };
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { add_keyed(stream, 1); }, {"Input/output"}));
    disk->on_sync = {};
    EXPECT_EQ(stream.try_add({{"a", "b"}}).error, Errc::sync_failed);
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { consumer.read(); }));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { open().sync(); }));
    EXPECT_EQ(keys(stream.range()), run_of(0, 2));
    add_keyed(open().stream("other"), 0);
  }
  change_boot(path);
  add_keyed(open().stream("s"), 2);
  EXPECT_EQ(keys(open().stream("s").range()), run_of(0, 3));
}

TEST_F(DiskTest, DamageInSyncedEntriesIsReportedAndNothingIsCut) {
  constexpr std::uint64_t count = 300;  // Several segments.
  std::vector<Id> added;
  for (std::uint64_t key = 0; key < count; ++key)
    added.push_back(add_keyed(open().stream("s"), key));
  for (const std::uint64_t key : {std::uint64_t{1}, count / 2, count - 1}) {
    fs::copy_file(path / "s.stream", scratch.path() / "good", fs::copy_options::overwrite_existing);
    damage(key);
    change_boot(path);
    for (int tries = 0; tries < 2; ++tries) {
      EXPECT_TRUE(fails_with(Errc::corrupt, [&] { open().stream("s"); },
                             {to_string(added[key - 1]), "synced"}));
    }
    fs::copy_file(scratch.path() / "good", path / "s.stream", fs::copy_options::overwrite_existing);
    EXPECT_EQ(keys(open().stream("s").range()), run_of(0, count));
  }
}

TEST_F(DiskTest, TheLossOfTheOldestSegmentsSlotIsReported) {
  {
    const Stream stream = open().stream("s", {.capacity = 256 * kib});
    for (std::uint64_t key = 0; key < 100; ++key) add_keyed(stream, key, 1000);
    stream.sync();
  }
  write_word(path / "s.stream", offsetof(format::StreamFront, slots), format::Pair{});
  change_boot(path);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { static_cast<void>(open().stream("s")); }));
}

TEST_F(DiskTest, ACapThatCountedOnLostEntriesIsUndone) {
  std::mt19937_64 random(choose_seed());
  const Stream stream = open({.sync = SyncPolicy::never()}).stream("s");
  Disk watched(path);
  std::vector<Image> images;
  for (std::uint64_t key = 0; key < 60; ++key) {
    add_keyed(stream, key, 600, {.max_length = 5});
    if (key % 20 == 9) stream.sync();
    watched.look();
    if (key >= 9) images.push_back(watched.lose_power(random));
  }
  for (const Image& image : images) {
    image.write_to(scratch.path() / "image");
    EXPECT_GE(Store::open((scratch.path() / "image").native()).stream("s").length(), 5);
  }
}

TEST_F(DiskTest, DamagePastTheLastSyncEndsTheStreamThere) {
  {
    const Stream stream = open({.sync = SyncPolicy::never()}).stream("s");
    for (std::uint64_t key = 0; key < 300; ++key) {
      add_keyed(stream, key);
      if (key == 9) stream.sync();
    }
  }
  damage(10);
  change_boot(path);
  EXPECT_EQ(keys(open().stream("s").range()), run_of(0, 10));
}

TEST_F(DiskTest, PeersPinsAndSubscriptionsOfTheLastBootAreForgotten) {
  const StreamOptions small{.capacity = 32 * kib, .policy = Policy::drop_oldest};
  Child last_boot([&] {
    const Store store = open();
    const Stream stream = store.stream("s", small);
    add_keyed(stream, 7);
    const Batch held = stream.group("g").consumer("c").read();
    const Reservation claimed = stream.reserve(12 * kib);
    Subscriber subscriber = store.subscriber();
    subscriber.subscribe("news");
    stop_here();
  });
  last_boot.await_pause();
  last_boot.kill();
  change_boot(path);

  const Store store = open();
  EXPECT_EQ(std::distance(fs::directory_iterator(path), {}), 2);
  EXPECT_EQ(store.publish("news", "x"), 0U);
  const Stream stream = store.stream("s");
  EXPECT_LT(stream.info().memory_bytes, 48 * kib);
  std::stop_source stop;
  const auto take_over = [&](const Entry& entry) {
    EXPECT_EQ(key_of(entry.payload()), 7U);
    EXPECT_EQ(entry.deliveries(), 2U);
    stop.request_stop();
  };
  EXPECT_EQ(Worker(stream.group("g"), take_over).run(stop.get_token()).acknowledged, 1U);
}

// As a container may show.
TEST_F(DiskTest, AnotherBootIdStartsNoRecoveryUnderALivingPeer) {
  const Stream stream = open().stream("s");
  Reservation open_append = stream.reserve(64);
  std::memcpy(open_append.bytes().data(), make_payload(1, 64).data(), 64);
  change_boot(path);
  add_keyed(open().stream("s"), 0);
  open_append.commit();
  EXPECT_EQ(keys(stream.range()), run_of(0, 2));
}

TEST_F(DiskTest, AStoreThatIsCopiedBetweenMemoryAndADiskStaysWhole) {
  std::uint64_t count = 0;
  for (int trip = 0; trip < 4; ++trip) {
    trip % 2 == 0 ? disk.reset() : static_cast<void>(disk.emplace());
    const Stream stream = open().stream("s");
    for (int more = 0; more < 100; ++more) add_keyed(stream, count++);
    Consumer consumer = stream.group("g").consumer("c");
    EXPECT_EQ(keys(consumer.read_no_ack({.count = 99})), run_of(count - 100, 99));
    EXPECT_EQ(consumer.read().size(), 1U);
  }
  change_boot(path);
  EXPECT_EQ(keys(open().stream("s").range()), run_of(0, count));
  EXPECT_EQ(open().stream("s").group("g").pending().size(), 4U);
  damage(0);
  change_boot(path);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { open().stream("s"); }));
}

TEST_F(DiskTest, ARealDiskWillDo) {
  disk.reset();
  path = fs::current_path() / scratch.path().filename();
  const bool durable = open().is_durable();
  if (durable) {
    const StreamOptions small{.capacity = 16 * kib, .policy = Policy::drop_oldest};
    for (std::uint64_t key = 0; key < 30; ++key) add_keyed(open().stream("s", small), key, 1000);
    change_boot(path);
    EXPECT_EQ(keys(open().stream("s").range()).back(), 29U);
  }
  fs::remove_all(path);
  if (!durable) GTEST_SKIP() << "the working directory is in memory";
}

// A power loss that has left each kind of thing to repair.
Image image_to_recover(const fs::path& path) {
  const Store store = Store::open(path.native(), {.sync = SyncPolicy::never()});
  const Stream stream = store.stream("s", {.capacity = 24 * kib});
  Consumer consumer = stream.group("g").consumer("c");
  for (std::uint64_t key = 0; key < 40; ++key) {
    add_keyed(stream, key, 1000, {.token = {"p", std::to_string(key)}});
    const Batch batch = consumer.read();
    if (key < 35) consumer.ack(batch);
  }
  store.sync();
  Disk disk(path);
  for (std::uint64_t key = 40; key < 44; ++key) {
    add_keyed(stream, key, 100);
    consumer.read();
    disk.look();
  }
  std::mt19937_64 random(choose_seed());
  return disk.lose_power(random);
}

void use_recovered(const fs::path& path) {
  const Stream stream = Store::open(path.native()).stream("s");
  std::vector<std::uint64_t> found;
  for (const Entry& entry : stream.range()) {
    if (entry.is_raw()) found.push_back(key_of(entry.payload()).value());
  }
  require(std::ranges::includes(found, run_of(35, 5)), "synced entries are lost");
  const std::vector<PendingEntry> pending = stream.group("g").pending();
  require(pending.size() >= 5 && pending.front().consumer == "c", "pending entries are lost");
  stream.add({{"after", "recovery"}}, {.token = {"q", "1"}});
}

TEST(EveryPoint, RecoverAfterPowerLoss) {
  const auto victim = [](const fs::path& path) {
    std::optional<Stream> stream;
    traced([&] { stream = Store::open(path.native()).stream("s"); });
    stream->add({{"by", "victim"}});
  };
  const auto holds = [](const fs::path& path, bool victim_died) {
    const Batch newest = Store::open(path.native()).stream("s").reverse_range({.count = 2});
    const auto added =
        std::ranges::count_if(newest, [](const Entry& one) { return !one.is_raw(); });
    require(added == (victim_died ? 1 : 2), "an add is lost");
  };
  try_every_point_on_disk({image_to_recover, victim, use_recovered, holds});
}

}  // namespace
}  // namespace shmq::test
