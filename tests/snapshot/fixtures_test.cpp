// Files that earlier versions wrote. Never regenerate one to make these pass.
#include <shmq/maintenance.hpp>
#include <shmq/observer.hpp>

#include "format/hash.hpp"
#include "format/identity.hpp"
#include "format/store_file.hpp"
#include "os/byte_lock.hpp"
#include "os/file_system.hpp"
#include "snapshot/records.hpp"
#include "snapshot/sample.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

std::filesystem::path fixture(const std::string& kind, std::uint32_t version, const char* suffix) {
  return std::filesystem::path(SHMQ_FIXTURES) / (kind + '-' + std::to_string(version) + suffix);
}

void expect_sample(const std::filesystem::path& path, const std::filesystem::path& text) {
  const Store store = Store::open(path.native());
  EXPECT_EQ(dump(store), read_file(text));
  for (const Finding& finding : Observer::open(path.native()).check()) {
    EXPECT_NE(finding.severity, Finding::Severity::fault) << finding.file << finding.problem;
  }

  const Stream orders = store.stream("orders");
  Consumer ann = orders.group("billing").consumer("ann");
  EXPECT_EQ(briefly(ann.read({.count = 1})).front().id(), (Id{9, 7}));
  EXPECT_TRUE(ann.ack({3, 7}));
  EXPECT_EQ(orders.add({{"f", "v"}}, {.ms = 30}), (Id{30, 4}));
  EXPECT_EQ(store.list("jobs").pop(Side::left), "a");
  EXPECT_EQ(store.keys().increment("stock"), 101);
}

TEST(Fixtures, SnapshotsOfEveryVersionLoad) {
  for (std::uint32_t version = 1; version <= snapshot::version; ++version) {
    SCOPED_TRACE(version);
    const ScratchDirectory scratch;
    load_snapshot(scratch.path().native(), fixture("snapshot", version, ".snap"));
    expect_sample(scratch.path(), fixture("snapshot", version, ".txt"));
  }
}

TEST(Fixtures, StoresOfEveryVersionOpen) {
  constexpr std::uint32_t first_kept = 2;  // Version 1 named several layouts, and is refused.
  for (std::uint32_t version = first_kept; version <= format::version; ++version) {
    const ScratchDirectory in_memory;
    const DiskDirectory on_disk;
    for (const std::filesystem::path& home : {in_memory.path(), on_disk.path()}) {
      run_tar(home, {"xf", fixture("store", version, ".zip")});
      for (const char* origin : {"memory", "disk"}) {
        SCOPED_TRACE("version " + std::to_string(version) + " at " + (home / origin).native());
        expect_sample(home / origin, fixture("store", version, ".txt"));
      }
    }
  }
}

TEST(Fixtures, AnOlderStoreIsUpgradedOnlyOnceItsUsersHaveGone) {
  const ScratchDirectory home;
  run_tar(home.path(), {"xf", fixture("store", 2, ".zip")});
  const std::filesystem::path path = home.path() / "memory";
  const auto version = [&] {
    return read_word<std::uint32_t>(path / "store", offsetof(format::Identity, version));
  };
  {
    const os::Directory directory(path, {});
    const auto older_peer = os::ByteLock::take(
        directory, "store", directory.open("store").value().status().inode, format::lowest_peer);
    EXPECT_TRUE(fails_with(Errc::version_mismatch, [&] { Store::open(path.native()); }, {"stop"}));
    EXPECT_TRUE(Observer::open(path.native()).key("orders"));
    EXPECT_EQ(version(), 2U);
  }
  const Store first = Store::open(path.native());
  EXPECT_EQ(version(), format::version);
  expect_sample(path, fixture("store", 2, ".txt"));
}

TEST(Fixtures, DamagedOlderStringsAreKeptUntilARepairSavesTheRest) {
  const ScratchDirectory home;
  run_tar(home.path(), {"xf", fixture("store", 2, ".zip")});
  const std::filesystem::path path = home.path() / "memory";
  const std::size_t keys_before = Observer::open(path.native()).keys().size();
  damage_in_file(path / "strings", "stock");
  {
    const Store store = Store::open(path.native());
    EXPECT_TRUE(fails_with(Errc::corrupt, [&] { store.keys().set("k", "v"); }, {"strings"}));
    EXPECT_GT(store.stream("orders").length(), 0U);
    EXPECT_TRUE(tables_in(path).empty());
  }
  repair_store(path.native(), Observer::open(path.native()).check());
  EXPECT_EQ(Store::open(path.native()).keys().size(), keys_before - 1);
}

TEST(Fixtures, AnOlderStoreOnADiskIsObservedWithoutARecovery) {
  const DiskDirectory home;
  run_tar(home.path(), {"xf", fixture("store", 2, ".zip")});
  const std::filesystem::path path = home.path() / "disk";
  EXPECT_TRUE(Observer::open(path.native()).store().awaits_recovery);
  write_word(path / "store", offsetof(format::StoreFile, durability.boot),
             format::hash(os::boot_id().value()) | 1);  // As if it had been made in this boot.
  const Observer observer = Observer::open(path.native());
  EXPECT_FALSE(observer.store().awaits_recovery);
  EXPECT_TRUE(std::ranges::any_of(observer.check(), [](const Finding& finding) {
    return finding.problem.starts_with("the store has an older format");
  }));
}

}  // namespace
}  // namespace shmq::test
