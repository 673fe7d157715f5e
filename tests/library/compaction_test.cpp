// What compaction costs, counted in the tables themselves: probes, steps, tables and bytes.
#include <shmq/snapshot.hpp>

#include "keys/strings.hpp"
#include "keys/transaction.hpp"
#include "library/keys_fixture.hpp"
#include "snapshot/file.hpp"

namespace shmq::test {
namespace {

using shmq::keys::Pin;
using shmq::keys::Transaction;

// Runs once a commit has reserved its bytes.
class Midway final : public Transaction::Guard {
 public:
  explicit Midway(std::function<void()> act) : act_(std::move(act)) {}
  bool holds(bool /*after_fence*/) override { return act_(), true; }

 private:
  std::function<void()> act_;
};

class CompactionTest : public KeysTest {
 protected:
  static constexpr std::size_t many = 12'000;
  // With homes at random, an index that is three quarters full takes 2.5.
  static constexpr double most_probes = 8;

  /// Looking through it reaps nothing and takes no step.
  shmq::keys::Root& root() { return strings_.ensure_root(); }
  std::uint64_t stored_strings() { return Pin(&root()).totals().strings; }
  bool is_copying() { return Pin(&root()).parent() != nullptr; }
  void finish_compacting() {
    while (compact(root())) {
    }
  }

  /// How many buckets it takes on average to find a name that is in the index.
  double mean_probes() {
    const Pin pin(&root());
    const shmq::keys::Table& table = *pin.table();
    const std::uint64_t buckets = table.layout().buckets;
    std::uint64_t names = 0;
    std::uint64_t probes = 0;
    for (std::uint64_t number = 0; number < buckets; ++number) {
      const std::uint64_t word = table.bucket(number).load(relaxed);
      if (!table.is_used(word)) continue;
      const format::KeyRecord record = table.record_in(word);
      ++names;
      probes += 1 + (number - table.home(table.key(record.kind(), record.name()).hash)) % buckets;
    }
    return static_cast<double>(probes) / static_cast<double>(std::max<std::uint64_t>(names, 1));
  }

  void expect_short_probes_if_set_again(const Texts& names) {
    ASSERT_EQ(names.size(), many);
    keys.clear();
    for (std::size_t count = 1; count <= many / 4; ++count) {
      keys.set(names[count - 1], "");
      ASSERT_TRUE(count % 250 != 0 || mean_probes() < most_probes) << mean_probes();
    }
  }

  /// Returns once they have expired, unreaped.
  void set_expiring(std::size_t count) {
    Texts names;
    std::vector<Field> strings;
    for (std::size_t number = 0; number < count; ++number) names.push_back(numbered(number));
    for (const std::string& name : names) strings.push_back({name, ""});
    keys.set_all(strings, {.ttl = 10ms});
    finish_compacting();
    outlast(wall_now() + 10ms);
  }

  bool try_to_set(std::string_view name, std::string_view value, Midway midway) {
    Transaction transaction(&root());
    transaction.read(format::KeyRecordKind::string, name);
    transaction.put(value, 0);
    return transaction.commit(&midway);
  }

  /// Goes through several tables.
  void churn() const {
    for (int times = 0; times < 400; ++times) keys.set("churn", std::string(40 * kib, 'x'));
  }

 private:
  peers::Peer peer_{path, os::access_for({})};
  shmq::keys::Strings strings_{peer_};
};

TEST_F(CompactionTest, TheStringsThatAReaperHasNotReachedSpreadOverTheNextIndex) {
  set_expiring(many);
  for (std::uint64_t next_look = many; stored_strings() > 100;) {
    static_cast<void>(keys.exists("other"));
    if (stored_strings() > next_look) continue;
    next_look = stored_strings() * 3 / 4;
    finish_compacting();
    ASSERT_LT(mean_probes(), most_probes) << "with " << stored_strings() << " left";
  }
}

TEST_F(CompactionTest, StringsThatAreDeletedInTheOrderOfAScanLeaveTheRestSpread) {
  set_many(many);
  ScanPage page;
  for (std::uint64_t next_look = many; stored_strings() != 0;) {
    page = keys.scan(page.cursor, {.count = 100});
    for (const std::string& name : page.names) ASSERT_TRUE(keys.remove(name));
    ASSERT_TRUE(page.cursor != 0 || stored_strings() == 0) << "the scan has missed strings";
    if (stored_strings() > next_look) continue;
    next_look = stored_strings() * 3 / 4;
    ASSERT_LT(mean_probes(), most_probes) << "with " << stored_strings() << " left";
  }
}

TEST_F(CompactionTest, StringsThatAreSetInTheOrderOfAScanSpread) {
  set_many(many);
  Texts names;
  ScanPage page;
  do {
    page = keys.scan(page.cursor, {.count = 1000});
    names.insert(names.end(), page.names.begin(), page.names.end());
  } while (page.cursor != 0);
  expect_short_probes_if_set_again(names);
}

TEST_F(CompactionTest, StringsThatAreSetInTheOrderOfASnapshotSpread) {
  set_many(many);
  const fs::path saved = scratch.path() / "saved";
  save_snapshot(path.native(), saved);
  const os::File file(os::open_at(AT_FDCWD, saved.c_str(), O_RDONLY), saved);
  const SnapshotOptions options;
  snapshot::RecordReader reader(file, options, SnapshotProgress::Phase::loading);
  Texts names;
  while (const auto record = reader.next()) {
    if (const auto* const string = std::get_if<snapshot::StringKey>(&*record))
      names.emplace_back(string->name);
  }
  expect_short_probes_if_set_again(names);
}

TEST_F(CompactionTest, AMadeUpCursorCostsNoMoreThanOnePassOverTheIndex) {
  keys.set("k", "");
  const std::uint64_t finest_slices = std::uint64_t{26} << 48;
  EXPECT_GT(keys.scan(finest_slices, {.count = all}).cursor, finest_slices);
  EXPECT_EQ(keys.scan(UINT64_MAX).cursor, 0U);
}

TEST_F(CompactionTest, KeysExpireDuringACopyAndNoCallFinishesItForThem) {
  set_many(many);
  const std::vector<std::function<void()>> calls{[&] { static_cast<void>(attach()); },
                                                 [&] { EXPECT_EQ(keys.size(), many); },
                                                 [&] { EXPECT_EQ(keys.names().size(), many); }};
  for (const auto& call : calls) {
    finish_compacting();
    // Some of these are in the old table, and the last ones in the new.
    for (int turn = 0, since_seal = 0; since_seal < 10; ++turn) {
      keys.set("brief:" + std::to_string(turn % 50), std::string(200, 'x'), {.ttl = 30ms});
      since_seal += is_copying() ? 1 : 0;
    }
    outlast(wall_now() + 30ms);
    call();
    EXPECT_EQ(stored_strings(), many);
    EXPECT_TRUE(is_copying());
  }
}

TEST_F(CompactionTest, NeitherManyExpiriesNorOneLargeRemovalPaysForAWholeCompaction) {
  const auto expect_unfinished = [&](const std::function<void()>& call) {
    finish_compacting();
    const format::KeyTableId before = Pin(&root()).table()->id();
    call();
    EXPECT_TRUE(Pin(&root()).tables().reads(before));
    finish_compacting();
    EXPECT_FALSE(Pin(&root()).tables().reads(before)) << "no compaction was due";
  };
  for (std::size_t number = 0; number < many; ++number) keys.set(std::to_string(number), "");
  set_expiring(2 * many);
  expect_unfinished([&] { EXPECT_EQ(keys.size(), many); });
  keys.set("large", std::string(4 * mib, 'x'));
  expect_unfinished([&] { keys.remove("large"); });
}

TEST_F(CompactionTest, APeerThatOnlyGivesTheSparePagesDoesNotCostItsPlace) {
  churn();
  finish_compacting();
  const auto tables = tables_in(path);
  const shmq::keys::Hazard allocator(root());
  allocator.protect(format::KeyTables{.current = Pin(&root()).tables().other}.encode() |
                    format::KeyTables::OnlyAllocates::put(1));
  churn();
  EXPECT_EQ(tables_in(path), tables);
}

TEST_F(CompactionTest, TheWasteThatALargeWriteWasAllowedDoesNotOutlastItsKilledWriter) {
  keys.set("k", "");
  Child writer([&] { try_to_set("large", std::string(mib, 'x'), Midway(stop_here)); });
  writer.await_pause();
  writer.kill();
  churn();
  EXPECT_LT(string_memory(), mib);
}

TEST_F(CompactionTest, ASetThatFailsTakesNoRoomInTheIndex) {
  keys.set("k", "");
  const auto names = [&] { return Pin(&root()).table()->header().names.load(relaxed); };
  const std::uint64_t before = names();
  EXPECT_THROW(try_to_set("new", "", Midway([] { throw std::bad_alloc(); })), std::bad_alloc);
  EXPECT_EQ(names(), before);
}

}  // namespace
}  // namespace shmq::test
