// Strings and deadlines on a disk: their syncs, failing disks, damage, and time that passes.
#include <thread>

#include <shmq/maintenance.hpp>
#include <shmq/observer.hpp>

#include "catalog/destroy.hpp"
#include "catalog/open.hpp"
#include "catalog/rename.hpp"
#include "durability/fixture.hpp"
#include "faults/tracer.hpp"
#include "keys/kinds.hpp"
#include "keys/strings.hpp"
#include "keys/transaction.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

class DiskKeysTest : public DiskFixture {
 protected:
  void damage(std::string_view value) const { damage_in_file(only_table_in(path), value); }

  [[nodiscard]] std::vector<Finding> faults() const {
    std::vector<Finding> found = Observer::open(path.native()).check();
    std::erase_if(found,
                  [](const Finding& one) { return one.severity != Finding::Severity::fault; });
    return found;
  }
};

TEST_F(DiskKeysTest, AWriteCostsOneSyncAndAReadNone) {
  const Keys keys = open().keys();
  keys.set("k", "0");
  const unsigned before = syncs[0];
  keys.increment("k");
  EXPECT_EQ(syncs[0], before + 1);
  EXPECT_EQ(keys.get("k"), "1");
  EXPECT_FALSE(keys.set("k", "2", {.only_if = SetIf::absent}));
  EXPECT_EQ(syncs[0], before + 1);
}

TEST_F(DiskKeysTest, AnIntervalIsKeptByWritersByReadersAndByWhoeverCloses) {
  std::optional<Keys> keys = open({.sync = SyncPolicy::every(1h)}).keys();
  keys->set("k", "0");
  unsigned before = syncs[0];
  for (int times = 0; times < 1000; ++times) keys->increment("k");
  EXPECT_EQ(syncs[0], before);
  keys.reset();
  EXPECT_GT(syncs[0], before);

  const Store store = open();
  store.set_sync_policy(SyncPolicy::every(200ms));
  before = syncs[0];
  store.keys().increment("k");
  EXPECT_TRUE(eventually([&] { return store.keys().exists("k") && syncs[0] > before; }));
}

TEST_F(DiskKeysTest, AWriterThatStopsInItsSyncHoldsUpNoOther) {
  const Keys keys = open().keys();
  keys.set("k", "0");
  const Child stopped([&] {
    disk->on_sync = [] { return stop_here(), 0; };
    keys.increment("k");
  });
  stopped.await_pause();
  EXPECT_EQ(keys.increment("k"), 2);
}

// Otherwise a power loss could bring the string back after its name has been used and freed again.
TEST_F(DiskKeysTest, WhoeverReliesOnAnothersRemovalOfAStringSyncsIt) {
  const Store store = open();
  peers::Peer peer(path, os::access_for({}));
  keys::Strings strings(peer);
  const auto expect_a_sync = [&](const char* name, const std::function<void()>& call) {
    store.keys().set(name, "1");
    keys::Transaction removal(strings.root());  // As by a writer that dies before its sync.
    removal.read(keys::RecordKind::string, name);
    removal.remove();
    ASSERT_TRUE(removal.commit());
    call();
    const format::KeyTableHeader& header = removal.pin().table()->header();
    EXPECT_EQ(header.synced.load(relaxed), header.applied.load(relaxed)) << name;
  };
  expect_a_sync("missing", [&] { EXPECT_FALSE(store.keys().remove("missing")); });
  expect_a_sync("created", [&] { store.stream("created"); });
  store.set_sync_policy(SyncPolicy::never());
  expect_a_sync("renamed", [&] { EXPECT_TRUE(store.rename("created", "renamed")); });
}

// A popper that is woken makes its list's file again, and would be first every time.
TEST_F(DiskKeysTest, ABlockedPopperCannotKeepItsNameFromOtherTypes) {
  const Store store = open();
  store.keys().set("other", "1");
  for (const KeyType type : {KeyType::string, KeyType::stream}) {
    disk->on_sync = {};
    const auto pop = [&] { store.list("k").pop(Side::left, {.block = forever}); };
    Child popper([&] { EXPECT_TRUE(fails_with(Errc::wrong_type, pop)); });
    popper.await_sleep();
    disk->on_sync = [left = 200]() mutable {
      std::this_thread::sleep_for(10ms);
      return --left > 0 ? 0 : EIO;
    };
    type == KeyType::string ? static_cast<void>(store.keys().set("k", "1"))
                            : static_cast<void>(store.stream("k"));
    EXPECT_TRUE(popper.succeeds());
    EXPECT_EQ(store.keys().type("k"), type);
    store.keys().remove("k");
  }
}

TEST_F(DiskKeysTest, AFailedSyncIsReportedUntilTheNextBoot) {
  {
    const Store store = open();
    const Keys keys = store.keys();
    keys.set("k", "1");
    store.stream("s");
    disk->on_sync = [] { return EIO; };
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { keys.increment("k"); }, {"Input/output"}));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { keys.expire("s", 1h); }));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { keys.set_events("Ex"); }));
    disk->on_sync = {};
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { keys.set("k", "3"); }, {"strings"}));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { keys.remove("k"); }));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { keys.persist("s"); }));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { keys.clear(); }));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { store.rename("k", "l"); }));
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { store.sync(); }));
    EXPECT_EQ(keys.get("k"), "2");
    EXPECT_EQ(faults().size(), 2U);
  }
  change_boot(path);
  EXPECT_EQ(open().keys().increment("k"), 3);
}

TEST_F(DiskKeysTest, DamageInSyncedStringsIsReportedUntilItIsRepaired) {
  for (const char* name : {"first", "second", "third"})
    open().keys().set(name, std::string(name) + "!");
  add_keyed(open().stream("s"), 0);
  damage("second!");
  change_boot(path);
  for (int tries = 0; tries < 2; ++tries) {
    EXPECT_EQ(faults().size(), 1U);
    EXPECT_TRUE(fails_with(Errc::corrupt, [&] { static_cast<void>(open().keys().get("first")); },
                           {"strings", "synced"}));
  }
  EXPECT_EQ(open().stream("s").length(), 1U);
  repair_store(path.native(), faults());
  EXPECT_EQ(open().keys().names(), (std::vector<std::string>{"first", "s", "third"}));
}

TEST_F(DiskKeysTest, DamagePastTheLastSyncEndsTheStringsThereForGood) {
  {
    const Store store = open({.sync = SyncPolicy::never()});
    store.keys().set("k", "one");
    store.sync();
    for (const char* value : {"two", "six"}) store.keys().set("k", value);
  }
  damage("two");
  change_boot(path);
  EXPECT_TRUE(faults().empty());
  EXPECT_EQ(open().keys().get("k"), "one");
  EXPECT_EQ(find_in_file(only_table_in(path), "six"), std::string::npos);
}

TEST_F(DiskKeysTest, AHalfWrittenNameIsNotTakenForTheOneThatItReplaces) {
  const Store store = open({.sync = SyncPolicy::never()});
  add_keyed(store.stream("q:a"), 0);
  std::mt19937_64 random(choose_seed());
  std::vector<Image> images;
  {
    Disk watched(path);
    store.rename("q:a", "q:b");
    watched.during_sync = [&] {
      for (int draw = 0; draw < 16; ++draw) images.push_back(watched.lose_power(random));
    };
    store.rename("q:b", "q:b:done");
  }
  ASSERT_FALSE(images.empty()) << "the rename has synced nothing";
  for (const Image& image : images) {
    image.write_to(scratch.path() / "image");
    const Store after = Store::open((scratch.path() / "image").native());
    static_cast<void>(after.keys().names());
    ASSERT_EQ(after.keys().names().size(), 1U);
  }
}

TEST_F(DiskKeysTest, AListIsNotTakenForEmptyBecauseItHasJustBeenRenamed) {
  const Store store = open();
  store.list("a").push(Side::right, "element");
  peers::Peer peer(path, os::access_for({}));
  const auto handle = catalog::open_log(peer, keys::key_logs(), "a");
  EXPECT_FALSE(catalog::destroy_log_if(*handle, [&] {
    catalog::propose_name(*handle, "b");
    catalog::link_proposed_name(*handle);
    catalog::advance_rename(*handle, {});  // The commit, and not yet the seal.
    return !keys::exists(*handle);
  }));
  EXPECT_EQ(store.list("b").length(), 1U);
}

TEST_F(DiskKeysTest, DeadlinesPassWhileTheMachineIsOff) {
  const Deadline later =
      std::chrono::ceil<std::chrono::seconds>(std::chrono::system_clock::now() + 1h);
  {
    const Store store = open({.sync = SyncPolicy::never()});
    store.keys().set("kept", "1", {.deadline = later});
    store.keys().set("string", "1");
    store.stream("stream");
    store.list("list").push(Side::left, "1");
    for (const char* name : {"string", "stream", "list"}) store.keys().expire(name, 50ms);
  }
  change_boot(path);
  std::this_thread::sleep_for(60ms);
  const Store store = open();
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path), {}), 3);
  EXPECT_EQ(store.keys().names(), std::vector<std::string>{"kept"});
  EXPECT_EQ(store.keys().expiry("kept").deadline, later);
}

TEST_F(DiskKeysTest, SubscribersOfTheLastBootLeaveNoFileAndNewOnesHearOfExpiry) {
  Child last_boot([&] {
    const Store store = open();
    store.keys().set_events("Ex");
    Subscriber subscriber = store.subscriber();
    subscriber.subscribe_pattern("*");
    store.publish("news", "unread");
    stop_here();
  });
  last_boot.await_pause();
  last_boot.kill();
  change_boot(path);

  const Store store = open();
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path), {}), 1);
  EXPECT_EQ(store.pattern_count(), 0U);
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe_pattern("*");
  store.keys().set("k", "1", {.ttl = 1ms});
  std::vector<std::string> heard;
  for (const Publication event : subscriber.receive({.block = patience})) {
    heard.emplace_back(event.payload);
  }
  EXPECT_EQ(heard, std::vector<std::string>{"k"});
}

// The header of a spare may reach the disk at any instruction. If it named its new parent while it
// still said that it was synced up to a seal, recovery would report damage.
TEST(EveryPoint, PrepareASpareThatWasSealed) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  const ScratchDirectory scratch;
  Store::open(scratch.path().native()).keys().set("k", "1");
  peers::Peer peer(scratch.path(), os::access_for({}));
  keys::Strings strings(peer);
  const keys::Pin pin(strings.root());
  format::KeyTableHeader& header = pin.table()->header();
  header.synced.store(format::KeyLink::seal, relaxed);
  constexpr std::uint64_t parent = 7;
  const format::KeyTotals inherited{.strings = 1, .bytes = 16};
  Tracee preparer([&] { traced([&] { pin.table()->begin_chain(inherited, parent); }); }, {});
  preparer.record([&] { return header.parent.load(relaxed) == parent; });
  EXPECT_EQ(header.parent.load(relaxed), parent);
  EXPECT_EQ(header.synced.load(relaxed), format::origin_offset);
  EXPECT_EQ(header.origin.next.load(relaxed), 0U);
  EXPECT_TRUE(header.origin.totals == inherited.encode());
}

// Strings with a torn end, one of them under the name of a newer stream.
Image keys_to_recover(const std::filesystem::path& path) {
  const Store store = Store::open(path.native(), {.sync = SyncPolicy::never()});
  store.keys().set("count", "0", {.ttl = 24h});
  store.keys().set("s", "old");
  store.sync();
  Disk disk(path);
  store.keys().set("torn", std::string(9000, 'x'));
  store.keys().remove("s");
  store.stream("s").sync();
  store.keys().expire("s", 24h);
  disk.look();
  std::mt19937_64 random(choose_seed());
  return disk.lose_power(random);
}

TEST(EveryPoint, RecoverStrings) {
  const auto victim = [](const std::filesystem::path& path) {
    std::optional<Store> store;
    traced([&] { store = Store::open(path.native()); });
    store->keys().increment("count");
  };
  const auto rival = [](const std::filesystem::path& path) {
    Store::open(path.native()).keys().increment("count");
  };
  const auto holds = [](const std::filesystem::path& path, bool victim_died) {
    const Keys keys = Store::open(path.native()).keys();
    require(keys.get("count") == (victim_died ? "1" : "2"), "an increment is lost");
    require(keys.type("s") == KeyType::stream, "the older key has won");
  };
  try_every_point_on_disk({keys_to_recover, victim, rival, holds});
}

}  // namespace
}  // namespace shmq::test
