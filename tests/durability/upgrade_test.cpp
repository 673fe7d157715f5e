// The upgrade of a store that version 0.2 wrote, cut short at every point and by power losses.
#include <thread>

#include "durability/fixture.hpp"
#include "faults/tracer.hpp"
#include "snapshot/sample.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

void unpack_older_store(const fs::path& path) {
  run_tar(path.parent_path(), {"xf", fs::path(SHMQ_FIXTURES) / "store-2.zip"});
  fs::rename(path.parent_path() / "disk", path);
}

void require_whole(const fs::path& path) {
  const Store store = Store::open(path.native());
  store.keys().remove("openers");
  require(dump(store) == read_file(fs::path(SHMQ_FIXTURES) / "store-2.txt"), "a key has changed");
  require(tables_in(path).size() == 1, "a table of an earlier attempt is left");
}

TEST(EveryPoint, UpgradeStrings) {
  const auto unpack = [](const fs::path& path) {
    unpack_older_store(path);
    std::mt19937_64 random(choose_seed());
    return Disk(path).lose_power(random);
  };
  const auto victim = [](const fs::path& path) {
    std::optional<Store> store;
    traced([&] { store = Store::open(path.native()); });
    store->keys().increment("openers");
  };
  const auto rival = [](const fs::path& path) {
    Store::open(path.native()).keys().increment("openers");
  };
  const auto holds = [](const fs::path& path, bool victim_died) {
    require(Store::open(path.native()).keys().get("openers") == (victim_died ? "1" : "2"),
            "an increment is lost");
    require_whole(path);
  };
  try_every_point_on_disk({unpack, victim, rival, holds});
}

using UpgradeTest = DiskFixture;

TEST_F(UpgradeTest, APowerLossLeavesTheOlderStringsOrTheNewer) {
  unpack_older_store(path);
  std::mt19937_64 random(choose_seed());
  std::vector<Image> images;
  {
    Disk watched(path);
    watched.during_sync = [&] {
      for (int draw = 0; draw < 3; ++draw) images.push_back(watched.lose_power(random));
    };
    open().keys().increment("openers");
    watched.during_sync = {};
    watched.lose_power(random).write_to(scratch.path() / "last");
  }
  EXPECT_EQ(Store::open((scratch.path() / "last").native()).keys().get("openers"), "1");
  ASSERT_GT(images.size(), 10U);
  for (const Image& image : images) {
    image.write_to(scratch.path() / "image");
    ASSERT_NO_THROW(require_whole(scratch.path() / "image"));
  }
}

TEST_F(UpgradeTest, OneThatFailsCopiesNothingAndIsNotRepeatedByCallsOnStreams) {
  unpack_older_store(path);
  damage_in_file(path / "strings", "stock");
  bool has_copied = false;
  disk->on_sync = [&] { return ++syncs[0], has_copied |= !tables_in(path).empty(), 0; };
  const Store store = open();
  static_cast<void>(store.find_stream("orders").value().length());
  EXPECT_FALSE(has_copied);
  const unsigned before = syncs[0];  // Each attempt syncs its new root.
  for (int times = 0; times < 5; ++times) {
    std::this_thread::sleep_for(2ms);
    EXPECT_TRUE(store.find_stream("orders"));
  }
  EXPECT_EQ(syncs[0], before);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { store.keys().set("k", "v"); }));
}

}  // namespace
}  // namespace shmq::test
