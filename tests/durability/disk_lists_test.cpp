// Lists on a disk: their syncs, and moves whose sync fails or never ends.
#include <sys/resource.h>

#include "durability/fixture.hpp"
#include "faults/tracer.hpp"
#include "format/stream_file.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

using Elements = std::vector<std::uint64_t>;

class DiskListTest : public DiskFixture {
 protected:
  [[nodiscard]] Elements elements(std::string_view name) const {
    return keys(open().list(name).range());
  }
  static void push(List& list, std::uint64_t key) { list.push(Side::right, make_payload(key, 64)); }
  static bool move(List& source, List& target) {
    return source.move_to(target, Side::left, Side::right).has_value();
  }

  // Leaves 1 and 2 in "source", and 0 in "target", all synced.
  void prepare(const SyncPolicy& policy) const {
    const Store store = open({.sync = policy});
    List source = store.list("source");
    List target = store.list("target");
    push(target, 0), push(source, 1), push(source, 2);
    store.sync();
  }

  // The mover stops in its first sync, which is of the target.
  [[nodiscard]] Child stop_a_mover() {
    Child mover([&] {
      List source = open().list("source");
      List target = open().list("target");
      require(source.length() == 2 && target.length() == 1, "the lists are not prepared");
      disk->on_sync = [first = true]() mutable {
        if (std::exchange(first, false)) stop_here();
        return 0;
      };
      require(move(source, target), "nothing has moved");
    });
    mover.await_pause();
    return mover;
  }
};

TEST_F(DiskListTest, EachChangeFollowsThePolicyAndAMoveAlwaysSyncsItsTarget) {
  prepare(SyncPolicy::always());
  const Store store = open();
  List source = store.list("source");
  List target = store.list("target");
  const std::array<std::string_view, 2> two{"a", "b"};
  const auto syncs_in = [&](const auto& call) { return syncs[0] = 0, call(), syncs[0].load(); };
  for (const unsigned each : {1U, 0U}) {
    store.set_sync_policy(each == 1 ? SyncPolicy::always() : SyncPolicy::never());
    EXPECT_EQ(syncs_in([&] { source.push_batch(Side::left, two); }), each);
    EXPECT_EQ(syncs_in([&] { source.push_and_count(Side::left, two); }), each);
    EXPECT_EQ(syncs_in([&] { source.pop(Side::left); }), each);
    EXPECT_EQ(syncs_in([&] { source.remove("b"); }), each);
    EXPECT_EQ(syncs_in([&] { source.trim(1, -1); }), each);
    EXPECT_EQ(syncs_in([&] { move(source, target); }), 1 + each);
    EXPECT_EQ(syncs_in([&] { source.sync(); }), 2U);  // The file, then its marks.
    EXPECT_EQ(syncs_in([&] { source.remove("absent"); }), 0U);
  }
}

TEST_F(DiskListTest, APopWhoseSyncFailsStillDelivers) {
  prepare(SyncPolicy::always());
  List source = open().list("source");
  disk->on_sync = [] { return EIO; };
  EXPECT_EQ(source.pop(Side::left), make_payload(1, 64));
  disk->on_sync = {};
  EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { source.pop(Side::left); }));
  EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { source.trim(1, 0); }));
  EXPECT_EQ(source.try_push(Side::left, "x"), Errc::sync_failed);
  EXPECT_EQ(keys(source.range()), Elements{2});
}

TEST_F(DiskListTest, AMoveWhoseSyncFailsLeavesTheElementOnTheSourcesDisk) {
  prepare(SyncPolicy::never());
  {
    List source = open().list("source");
    List target = open().list("target");
    source.pop(Side::right);
    disk->on_sync = [] { return EIO; };
    EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { move(source, target); }));
    disk->on_sync = {};
    EXPECT_EQ(source.length(), 0U);
    EXPECT_EQ(keys(target.range()), run_of(0, 2));
  }
  change_boot(path);
  EXPECT_EQ(elements("source"), Elements{1});
}

TEST_F(DiskListTest, AMoveThatCannotOpenItsTargetToSyncIsFinishedByTheNextCall) {
  prepare(SyncPolicy::never());
  Child mover([&] {
    List source = open().list("source");
    List fresh = open().list("fresh");  // Its first sync needs a descriptor.
    List target = open().list("target");
    rlimit usual{};
    ::getrlimit(RLIMIT_NOFILE, &usual);
    // Making a list's table of move intents needs a descriptor too, so these moves make them now.
    push(source, 3);
    require(move(source, target), "nothing has moved");
    push(fresh, 9);
    require(move(fresh, target), "nothing has moved");
    const rlimit none{0, usual.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &none);
    EXPECT_THROW(move(source, fresh), Error);
    ::setrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_EQ(keys(fresh.range()), Elements{2});
    EXPECT_EQ(keys(source.range()), Elements{3});
  });
  EXPECT_TRUE(mover.succeeds());
}

TEST_F(DiskListTest, AMoverThatStopsInItsSyncHoldsUpNobody) {
  prepare(SyncPolicy::always());
  Child mover = stop_a_mover();
  EXPECT_EQ(open().list("source").pop(Side::left), make_payload(2, 64));
  mover.resume();
  EXPECT_TRUE(mover.succeeds());
  change_boot(path);
  EXPECT_EQ(elements("source"), Elements{});
  EXPECT_EQ(elements("target"), run_of(0, 2));
}

TEST_F(DiskListTest, WhoeverFinishesADeadPeersMoveSyncsTheTargetFirst) {
  prepare(SyncPolicy::never());
  std::mt19937_64 random(choose_seed());
  std::vector<Image> images;
  {
    Disk watched(path);
    stop_a_mover().kill();
    EXPECT_EQ(open().list("source").length(), 1U);
    watched.look();
    while (images.size() < 30) images.push_back(watched.lose_power(random));
  }
  for (const Image& image : images) {
    image.write_to(path);
    EXPECT_EQ(elements("target"), run_of(0, 2));
  }
}

// A scan leaves hints that pass over removed elements. A hint may reach the disk without the
// removals.
TEST_F(DiskListTest, ElementsThatAPowerLossBringsBackAreFoundFromBothEnds) {
  std::mt19937_64 random(choose_seed());
  std::vector<Image> images;
  {
    const Store store = open({.sync = SyncPolicy::never()});
    List list = store.list("list");
    const std::string kept(20 * kib, 'k');  // So that one segment has room for all.
    list.push(Side::right, kept);
    for (int i = 0; i < 600; ++i) list.push(Side::right, "removed");
    store.sync();
    Disk watched(path);
    watched.during_sync = [] { ADD_FAILURE() << "the removals are synced"; };
    ASSERT_EQ(list.remove("removed"), 600U);
    ASSERT_EQ(list.pop(Side::right), kept);
    watched.look();
    while (images.size() < 60) images.push_back(watched.lose_power(random));
  }
  for (const Image& image : images) {
    image.write_to(path);
    List list = open().list("list");
    const std::size_t found = list.range().size();
    ASSERT_EQ(list.length(), found) << "an element is passed over";
    ASSERT_EQ(list.pop_batch(Side::right, {.count = all}).size(), found)
        << "an element is passed over";
  }
}

TEST_F(DiskListTest, ASyncOfTheStoreFinishesADeadPeersMove) {
  prepare(SyncPolicy::never());
  stop_a_mover().kill();
  open().sync();
  change_boot(path);
  EXPECT_EQ(elements("source"), Elements{2});
  EXPECT_EQ(elements("target"), run_of(0, 2));
}

TEST_F(DiskListTest, AMoveIsNeitherLostNorDoubledByTheRenamingOfItsLists) {
  for (const bool dies : {true, false}) {
    std::filesystem::remove_all(path);
    prepare(SyncPolicy::always());
    Child mover = stop_a_mover();
    if (dies) mover.kill();
    ASSERT_TRUE(open().rename("target", "new target"));
    ASSERT_TRUE(open().rename("source", "new source"));
    if (!dies) {
      mover.resume();
      EXPECT_TRUE(mover.succeeds());
    }
    change_boot(path);
    EXPECT_EQ(elements("new source"), Elements{2});
    EXPECT_EQ(elements("new target"), run_of(0, 2));
  }
}

TEST_F(DiskListTest, ATrimThatAHelperTakesOverIsWholeWhenItReturns) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  prepare(SyncPolicy::always());
  const auto phase_is = [&](format::ListPhase phase) {
    const auto state =
        read_word<std::uint8_t>(path / "source.stream", offsetof(format::StreamHeader, list));
    return format::ListPhaseBits::get(state) == static_cast<std::uint8_t>(phase);
  };
  const auto call = [&](bool trims) {
    List list = open().list("source");
    static_cast<void>(list.length());
    traced([&] { static_cast<void>(trims ? list.trim(1, -1) : list.length()); });
    std::_Exit(0);  // Letting go of the list would finish whatever is open.
  };
  Tracee trimmer([&] { call(true); }, {});
  Tracee helper([&] { call(false); }, {});
  trimmer.record([&] { return phase_is(format::ListPhase::trim); });
  helper.record([&] { return phase_is(format::ListPhase::keep); });
  ASSERT_TRUE(phase_is(format::ListPhase::keep));
  helper.kill();
  ASSERT_TRUE(trimmer.finishes());
  change_boot(path);
  EXPECT_EQ(elements("source"), Elements{2});
}

// A mover that loses a race writes its record's checksum again, and helpers link that record.
TEST_F(DiskListTest, MoversThatRaceAndAreKilledLeaveListsThatRecoverWhole) {
  constexpr std::uint64_t count = 40;
  constexpr std::array ring{"a", "b", "a", "a"};
  for (std::uint64_t key = 0; key < count; ++key)
    open().list("a").push(Side::right, make_payload(key, key % 8 == 0 ? 5000 : 64));
  const SharedArray<std::atomic<unsigned>> moves(1);
  for (unsigned round = 1; round <= 10; ++round) {
    {
      std::vector<Child> movers;
      for (std::size_t from = 0; from + 1 < ring.size(); ++from) {
        movers.emplace_back([&] {
          List source = open().list(ring.at(from));
          List target = open().list(ring.at(from + 1));
          for (;;) moves[0] += source.move_to(target, Side::left, Side::right, {1ms}) ? 1 : 0;
        });
      }
      ASSERT_TRUE(eventually([&] { return moves[0] >= 300; }));
    }
    moves[0] = 0;
    open().sync();
    const Elements in_a = elements("a");
    Elements in_b = elements("b");
    change_boot(path);
    ASSERT_EQ(elements("a"), in_a);
    ASSERT_EQ(elements("b"), in_b);
    in_b.insert(in_b.end(), in_a.begin(), in_a.end());
    std::ranges::sort(in_b);
    ASSERT_EQ(in_b, run_of(0, count));
  }
}

TEST_F(DiskListTest, AListThatWasEmptiedPassesOnNoExpiry) {
  prepare(SyncPolicy::never());
  ASSERT_TRUE(open().keys().expire("target", 1h));
  // The header as it was before the pop, and the element states as they are after it.
  const auto sector = read_word<std::array<char, 512>>(path / "target.stream", 0);
  Child popper([&] {
    List list = open().list("target");
    list.pop(Side::left);
    stop_here();
  });
  popper.await_pause();
  popper.kill();
  write_word(path / "target.stream", 0, sector);
  change_boot(path);
  List list = open().list("target");
  push(list, 1);
  EXPECT_FALSE(open().keys().persist("target"));
}

TEST_F(DiskListTest, TheSweepForEmptyListsLeavesStreamsToTheirOwnRecovery) {
  {
    const Stream stream = open().stream("s");
    for (std::uint64_t key = 0; key < 3; ++key) add_keyed(stream, key);
    Consumer consumer = stream.group("g").consumer("c");
    for (int reads = 0; reads < 2; ++reads) consumer.read({.count = 1});
  }
  change_boot(path);
  const Store store = open();
  for (int round = 0; round < 70; ++round) {
    List list = store.list("brief");
    push(list, 0);
    list.pop(Side::left);
  }
  EXPECT_EQ(store.stream("s").group("g").pending().size(), 2U);
  EXPECT_EQ(keys(store.stream("s").group("g").consumer("c").read()), Elements{2});
}

TEST_F(DiskListTest, AListThatIsCopiedBetweenMemoryAndADiskStaysWhole) {
  for (std::uint64_t trip = 0; trip < 4; ++trip) {
    trip % 2 == 0 ? disk.reset() : static_cast<void>(disk.emplace());
    List source = open().list("source");
    List target = open().list("target");
    for (std::uint64_t key = 0; key < 100; ++key) push(source, 100 * trip + key);
    for (int moves = 0; moves < 60; ++moves) move(source, target);
  }
  change_boot(path);
  EXPECT_EQ(elements("target"), run_of(0, 240));
  EXPECT_EQ(elements("source"), run_of(240, 160));
}

TEST_F(DiskListTest, ADeadPeersMoveIsFinishedAfterItsTargetIsRenamed) {
  prepare(SyncPolicy::never());
  stop_a_mover().kill();
  ASSERT_TRUE(open().rename("target", "renamed"));
  EXPECT_EQ(elements("source"), Elements{2});
  EXPECT_EQ(elements("renamed"), (Elements{0, 1}));
}

}  // namespace
}  // namespace shmq::test
