// Removing entries, the ways of trimming, and setting the last ID.
#include <fcntl.h>
#include <unistd.h>

#include "format/segment.hpp"
#include "format/stream_file.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

using Keys = std::vector<std::uint64_t>;
using Removals = std::vector<Removal>;
using enum Removal;

class DeletionTest : public StoreTest {
 protected:
  /// Key k gets the ID `1-k`, so that the first is `at(1)`.
  static Id at(std::uint64_t key) { return {1, key}; }
  static std::vector<Id> each(const Keys& wanted) {
    std::vector<Id> found;
    for (const std::uint64_t key : wanted) found.push_back(at(key));
    return found;
  }
  void add_up_to(std::uint64_t last) const {
    for (const std::uint64_t key : run_of(1, last)) add_keyed(stream, key, 64, {.id = at(key)});
  }
  static std::vector<Id> pending_in(const Group& group) {
    std::vector<Id> found;
    for (const PendingEntry& entry : group.pending()) found.push_back(entry.id);
    return found;
  }

  /// Overwrites part of the stream's file, and returns what was there.
  template <class T>
  T overwrite(std::size_t offset, std::optional<T> value = {}) const {
    const int file = ::open((path / "s.stream").c_str(), O_RDWR | O_CLOEXEC);
    T before{};
    EXPECT_GT(::pread(file, &before, sizeof before, static_cast<off_t>(offset)), 0);
    EXPECT_TRUE(!value || ::pwrite(file, &*value, sizeof before, static_cast<off_t>(offset)) > 0);
    ::close(file);
    return before;
  }
  static constexpr std::size_t first_slot = offsetof(format::StreamFront, slots);

  Stream stream = store.stream("s");
};

TEST_F(DeletionTest, NoReadOrCountSeesARemovedEntry) {
  add_up_to(1000);
  const Group group = stream.group("g");
  Reader reader = stream.reader();
  Keys going = run_of(3, 995);
  std::erase(going, 500);
  Child remover([&] {
    EXPECT_EQ(attach().stream("s").remove(each(going)), Removals(going.size(), removed));
    EXPECT_EQ(stream.remove(each({1000, 1000, 1001})), (Removals{removed, missing, missing}));
  });
  ASSERT_TRUE(remover.succeeds());

  const Keys remaining{1, 2, 500, 998, 999};
  EXPECT_EQ(keys(stream.range()), remaining);
  EXPECT_EQ(keys(stream.reverse_range()), Keys(remaining.rbegin(), remaining.rend()));
  EXPECT_EQ(keys(stream.reader(Start::newest()).read()), Keys{999});
  EXPECT_EQ(keys(reader.read()), remaining);
  EXPECT_EQ(group.lag(), remaining.size());
  EXPECT_EQ(keys(group.consumer("c").read()), remaining);
  EXPECT_EQ(pending_in(group), each(remaining));
  const StreamInfo info = stream.info();
  EXPECT_EQ(std::tuple(info.length, info.entries_added, info.last_id, info.max_removed_id),
            std::tuple(5U, 1000U, at(1000), at(1000)));
  EXPECT_EQ(stream.trim_to_length(2), 3U);
  EXPECT_EQ(keys(stream.range()), (Keys{998, 999}));
}

TEST_F(DeletionTest, ABatchOutlivesTheRemovalOfItsEntries) {
  add_up_to(1000);
  const Batch held = stream.range();
  stream.remove(ids(held));
  for (const std::uint64_t key : run_of(2000, 1000)) add_keyed(stream, key);
  EXPECT_EQ(keys(held), run_of(1, 1000));
}

TEST_F(DeletionTest, ReferencesAreKeptRemovedOrRespected) {
  add_up_to(5);
  const Group first = stream.group("first");
  const Group second = stream.group("second");
  Consumer consumer = first.consumer("c");
  consumer.read();
  second.consumer("c").read({.count = 4});

  EXPECT_EQ(stream.remove(each({1})), Removals{removed});
  EXPECT_EQ(stream.remove(each({2}), References::remove), Removals{removed});
  EXPECT_EQ(pending_in(second), each({1, 3, 4}));
  EXPECT_TRUE(briefly(consumer.read_pending()).front().is_trimmed());
  EXPECT_EQ(stream.remove(each({1}), References::remove), Removals{missing});
  EXPECT_EQ(pending_in(first), each({3, 4, 5}));

  EXPECT_EQ(first.ack_and_remove(each({3, 5, 9}), References::respect),
            (Removals{retained, retained, missing}));
  EXPECT_EQ(second.ack_and_remove(each({3, 5}), References::respect), (Removals{removed, missing}));
  EXPECT_EQ(stream.remove(each({4, 5}), References::respect), (Removals{retained, retained}));
  EXPECT_EQ(first.ack_and_remove(each({4}), References::remove), Removals{removed});
  EXPECT_TRUE(second.pending().empty());
  EXPECT_EQ(keys(stream.range()), Keys{5});
}

TEST_F(DeletionTest, TrimsKeepRemoveOrRespectReferences) {
  add_up_to(12);
  const Group group = stream.group("g");
  group.consumer("c").read({.count = 10});
  group.ack(each({5, 7, 8, 10}));

  EXPECT_EQ(stream.trim({.max_length = 0, .limit = 2}), 2U);
  EXPECT_EQ(stream.trim({.min_id = at(5), .references = References::remove}), 2U);
  EXPECT_EQ(pending_in(group), each({1, 2, 6, 9}));
  EXPECT_EQ(stream.trim({.max_length = 6, .references = References::respect}), 2U);
  EXPECT_EQ(keys(stream.range()), (Keys{6, 8, 9, 10, 11, 12}));
  add_keyed(stream, 13, 64, {.max_length = 1, .references = References::respect});
  EXPECT_EQ(keys(stream.range()), (Keys{6, 9, 11, 12, 13}));
}

TEST_F(DeletionTest, RoomReturnsUnderEachPolicy) {
  for (const Policy policy : {Policy::recycle_consumed, Policy::keep_all, Policy::drop_oldest}) {
    const Stream ring = store.stream(std::to_string(static_cast<int>(policy)), {64 * kib, policy});
    const Id oldest = add_keyed(ring, 0);
    // Twenty times the capacity. The oldest entry holds its own segment and no more.
    for (const std::uint64_t key : run_of(1, 12'000))
      ASSERT_TRUE(ring.remove(add_keyed(ring, key)));
    EXPECT_EQ(ids(ring.range()), std::vector{oldest});
    // Reused segments remember no deletions.
    for (const std::uint64_t key : run_of(1, 300)) add_keyed(ring, key);
    EXPECT_EQ(keys(ring.range()), run_of(0, 301));
    EXPECT_EQ(ring.length(), 301U);
  }
}

TEST_F(DeletionTest, RemovalsWakeAWriterAndGiveMemoryBack) {
  const Stream ring = store.stream("ring", {4 * mib, Policy::keep_all});
  fill(ring, 0, 1000);
  const std::uint64_t full = ring.info().memory_bytes;
  Child writer([&] { add_keyed(ring, 0, 1000, {.block = patience}); });
  writer.await_sleep();
  std::vector<Id> going = ids(ring.range());
  going.erase(going.begin());
  ring.remove(going);
  EXPECT_TRUE(writer.succeeds());
  EXPECT_EQ(ring.length(), 2U);
  EXPECT_LT(ring.info().memory_bytes, full / 2);
}

TEST_F(DeletionTest, RivalRemoversEachCountAnEntryOnce) {
  constexpr std::uint64_t count = 20'000;
  add_up_to(count);
  const SharedArray<std::atomic<std::uint64_t>> total(1);
  std::vector<Child> rivals;
  for (int rival = 0; rival < 3; ++rival) {
    rivals.emplace_back([&] {
      for (std::uint64_t key = 2; key <= count; key += 2)
        total[0] += stream.remove(at(key)) ? 1 : 0;
    });
  }
  for (Child& rival : rivals) EXPECT_TRUE(rival.succeeds());
  EXPECT_EQ(total[0], count / 2);
  EXPECT_EQ(stream.length(), count / 2);
}

TEST_F(DeletionTest, TheLastIdGoesUpAndDownToTheNewestEntry) {
  add_up_to(3);
  Reader reader = stream.reader();
  stream.set_last_id({9, 0}, {.entries_added = 70, .max_removed_id = at(7)});
  EXPECT_EQ(stream.last_id(), (Id{9, 0}));
  EXPECT_TRUE(fails_with(Errc::id_too_small, [&] { add_keyed(stream, 0, 64, {.id = Id{8, 0}}); }));
  EXPECT_TRUE(fails_with(Errc::id_too_small, [&] { stream.set_last_id(at(2)); }));
  stream.set_last_id(at(3));
  EXPECT_EQ(add_keyed(stream, 4, 64, {.ms = 1}), at(4));
  EXPECT_EQ(keys(reader.read()), run_of(1, 4));
  EXPECT_EQ(keys(stream.range({at(3), at(4)})), run_of(3, 2));
  EXPECT_EQ(stream.info().entries_added, 71U);
  EXPECT_EQ(stream.info().max_removed_id, at(7));
}

TEST_F(DeletionTest, AnEmptyStreamTakesAnyLastId) {
  add_up_to(1000);
  const Group group = stream.group("g");
  group.consumer("c").read({.count = all});
  stream.trim_to_length(0);
  stream.set_last_id({});
  EXPECT_TRUE(group.pending().empty());
  add_up_to(2);
  EXPECT_EQ(keys(stream.range({at(2)})), Keys{2});
}

TEST_F(DeletionTest, SettingTheLastIdOftenTakesNoRoom) {
  const Stream ring = store.stream("ring", {limits::min_capacity, Policy::keep_all});
  add_keyed(ring, 0, 64, {.id = at(1)});
  for (const std::uint64_t key : run_of(2, 1000)) ring.set_last_id(at(key));
  EXPECT_EQ(add_keyed(ring, 1, 64, {.ms = 1}), at(1002));
  EXPECT_EQ(keys(ring.range()), run_of(0, 2));
}

// The slot says that the segment is empty, and its bitmap that it is not.
TEST_F(DeletionTest, AWrongCountOfDeletionsIsAnErrorAndNoHang) {
  add_up_to(3);
  stream.set_last_id({9, 0});
  overwrite<std::uint32_t>(first_slot + offsetof(format::Slot, deletions), 3);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { stream.set_last_id({}); }));
}

TEST_F(DeletionTest, ARecordWhoseNextHasNoBitIsAnError) {
  add_up_to(1);
  stream.remove(at(1));
  const auto extent = overwrite<std::uint64_t>(first_slot + offsetof(format::Slot, extent));
  const auto bits = overwrite<std::uint32_t>(first_slot + offsetof(format::Slot, allocated)) / 32;
  const std::size_t segment = format::ExtentPage::get(extent) * format::page_bytes;
  overwrite<std::uint32_t>(segment + format::first_link + offsetof(format::RecordHeader, index),
                           bits - 1);
  overwrite<std::uint64_t>(segment + offsetof(format::SegmentHeader, indexed),
                           format::Progress{bits, format::first_link}.encode());
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { stream.reader(Start::now()).read(); }));
}

}  // namespace
}  // namespace shmq::test
