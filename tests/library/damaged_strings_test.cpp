// Strings whose files are damaged, and clearing them.
#include <random>

#include "format/strings_file.hpp"
#include "library/keys_fixture.hpp"
#include "os/byte_lock.hpp"

namespace shmq::test {
namespace {

TEST_F(KeysTest, DamageToTheStringsIsReportedAndClearingMendsIt) {
  keys.set("name", "precious");
  damage_in_file(only_table_in(path), "precious");
  EXPECT_TRUE(
      fails_with(Errc::corrupt, [&] { static_cast<void>(keys.get("name")); }, {"checksum"}));
  fs::resize_file(only_table_in(path), 4 * kib);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { attach().keys().set("other", ""); }));
  attach().keys().clear();
  EXPECT_TRUE(keys.set("name", "v", {.only_if = SetIf::absent}));

  write_word(path / "strings", 0, 'x');
  EXPECT_TRUE(fails_with(Errc::foreign_file, [&] { attach().keys().set("other", ""); }));
  attach().keys().clear();
  EXPECT_EQ(files_in(path), Texts{"store"});
  EXPECT_TRUE(eventually([&] { return !keys.exists("name"); }));
}

TEST_F(KeysTest, AnImpossibleCountOfStringsIsReportedAsDamage) {
  keys.set("k", "v");
  // The first commit lies where the records begin. This is the third byte of its count.
  const format::KeyTableLayout layout{format::KeyTableLayout::min_buckets};
  write_word(only_table_in(path), layout.records() + offsetof(format::KeyCommit, totals) + 2,
             '\x7f');
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { static_cast<void>(keys.size()); }, {"totals"}));
}

TEST_F(KeysTest, RandomDamageGivesAnErrorAndNeverAWrongValue) {
  std::mt19937_64 random(choose_seed());
  const format::KeyTableLayout layout{format::KeyTableLayout::min_buckets};
  // The root's words; and the table's header, tree, index and records.
  const std::array<std::pair<std::size_t, std::size_t>, 5> parts{
      {{32, 240}, {32, 128}, {256, 600}, {layout.index(), 8192}, {layout.records(), 2240}}};
  for (int round = 0; round < (is_soak() ? 20'000 : 400); ++round) {
    const fs::path fresh = scratch.path() / "fresh";
    fs::remove_all(fresh);
    keys = Store::open(fresh.native()).keys();
    set_many(40, {.ttl = 1h});
    const std::size_t part = random() % parts.size();
    write_word(part == 0 ? fresh / "strings" : only_table_in(fresh),
               parts.at(part).first + random() % parts.at(part).second,
               static_cast<char>(random()));
    const Keys damaged = Store::open(fresh.native()).keys();
    for (std::size_t number = 0; number < 40; ++number) {
      try {
        const std::string right = std::to_string(number);
        ASSERT_EQ(damaged.get(numbered(number)).value_or(right), right);
        if (number % 2 == 0) damaged.remove(numbered(number));
        if (number % 8 == 1) damaged.set("large", std::string(40 * kib, 'x'), {.ttl = 1ms});
        if (number % 16 == 3) static_cast<void>(damaged.names().size() + damaged.size());
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), Errc::corrupt) << error.what();
      }
    }
  }
}

TEST_F(KeysTest, ClearingLeavesAStrangersFileAndSaysSo) {
  keys.set("k", "v");
  std::ofstream(path / "mine.stream") << "precious";
  EXPECT_TRUE(fails_with(Errc::foreign_file, [&] { keys.clear(); }, {"mine.stream"}));
  EXPECT_EQ(fs::file_size(path / "mine.stream"), 8U);
  EXPECT_FALSE(keys.exists("k"));
}

// Otherwise a slow PERSIST could bring the string back, beside the stream.
TEST_F(KeysTest, AnExpiredStringThatCannotBeRemovedGivesItsNameToNoStream) {
  keys.set("k", "v", {.ttl = 1ms});
  write_word(only_table_in(path), offsetof(format::KeyTableHeader, taken), std::uint64_t{1});
  outlast(wall_now() + 1ms);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { store.stream("k"); }));
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { static_cast<void>(keys.get("k")); }));
}

// An upgrade holds this lock, and ends by giving the name to a sound root that others then use.
TEST_F(KeysTest, ClearingDamagedStringsWaitsForWhoeverIsReplacingThem) {
  keys.set("k", "v");
  fs::rename(path / "strings", scratch.path() / "sound");
  std::ofstream(path / "strings") << std::string(4 * kib, 'x');
  const os::Directory directory(path, {});
  const os::Inode damaged = directory.open("strings").value().status().inode;
  auto lock = os::ByteLock::take(directory, "strings", damaged, 0);
  Child clearer([&] { attach().keys().clear(); });
  std::this_thread::sleep_for(100ms);
  EXPECT_TRUE(fs::exists(path / "strings"));
  fs::rename(scratch.path() / "sound", path / "strings");
  lock.reset();
  ASSERT_TRUE(clearer.succeeds());
  EXPECT_FALSE(keys.exists("k"));
  keys.set("later", "v");
  EXPECT_EQ(attach().keys().get("later"), "v");
}

}  // namespace
}  // namespace shmq::test
