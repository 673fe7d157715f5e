// A few entries that stay while all around them are consumed, and the table of slots at its limit.
#include <deque>

#include "support/support.hpp"

namespace shmq::test {
namespace {

// Small enough to run quickly. Its 256 KiB segments hold about 2,500 of these entries, so with
// whole segments it would be full after 256 survivors, as a default stream would.
constexpr std::uint64_t capacity = 64 * mib;
#ifdef __SANITIZE_ADDRESS__
constexpr std::uint64_t survivors = 1500;  // The usual number would take over a minute.
#else
constexpr std::uint64_t survivors = 5000;
#endif

class StrandedTest : public StoreTest {
 protected:
  /// Adds and consumes `count` entries, and leaves the first pending.
  void leave_one_of(std::size_t count) {
    const std::vector<Message> messages(count - 1, Message::raw(filler));
    left.push_back(add_keyed(stream, left.size()));
    stream.add_batch(messages);
    ASSERT_EQ(consumer.read({.count = 1}).size(), 1U);
    for (std::size_t rest = messages.size(); rest > 0;)
      rest -= consumer.ack(consumer.read({.count = rest}));
  }

  void expect_all_to_be_pending_and_their_room_to_return() {
    const Batch pending = consumer.read_pending();
    EXPECT_EQ(keys(pending), run_of(0, left.size()));
    EXPECT_EQ(stream.group("g").ack(left), left.size());
  }

  std::string filler = std::string(64, 'x');
  Stream stream = store.stream("s", {.capacity = capacity});
  Consumer consumer = stream.group("g").consumer("c");
  std::vector<Id> left;
};

TEST_F(StrandedTest, AStreamHoldsThousandsOfScatteredPendingEntries) {
  while (left.size() < survivors) {
    // Each lies in a segment of its own, whatever size the segments have.
    const int runs = left.size() < 100 ? 100 : 8;
    leave_one_of(30);
    for (int run = 0; run < runs; ++run) {
      stream.add_batch(std::vector<Message>(30, Message::raw(filler)));
      ASSERT_EQ(consumer.ack(consumer.read()), 30U);
    }
  }
  EXPECT_LE(stream.info().used_bytes, capacity + capacity / 2);
  expect_all_to_be_pending_and_their_room_to_return();

  // The slots now have small extents, and must take large entries all the same.
  for (std::uint64_t key = 0; key < 200; ++key) {
    add_keyed(stream, key, mib);
    ASSERT_EQ(consumer.ack(consumer.read()), 1U);
  }
  EXPECT_LE(stream.info().used_bytes, capacity);
}

TEST_F(StrandedTest, ASurvivorInALargeBatchKeepsOnlyThatBatch) {
  while (left.size() < survivors) {
    leave_one_of(100);
    for (int run = 0; run < 3; ++run) {
      stream.add_batch(std::vector<Message>(100, Message::raw(filler)));
      ASSERT_EQ(consumer.ack(consumer.read({.count = 100})), 100U);
    }
  }
  expect_all_to_be_pending_and_their_room_to_return();
}

TEST_F(StrandedTest, ABacklogThatFilledTheStreamDoesNotBlockItThroughItsSurvivors) {
  const std::uint64_t backlog = fill(stream);
  for (std::uint64_t read = 0; read < backlog;) {
    ASSERT_EQ(consumer.read({.count = 1}).size(), 1U);
    read += 1 + consumer.ack(consumer.read({.count = 999}));
  }
  const std::uint64_t pending = stream.group("g").pending_summary().count;
  while (left.size() < survivors) leave_one_of(40);
  EXPECT_EQ(stream.group("g").pending_summary().count, pending + survivors);
  EXPECT_LE(stream.info().used_bytes, capacity + capacity / 2);
}

TEST_F(StrandedTest, EntriesThatAreAllPendingGetNoMoreThanTheCapacity) {
  for (std::uint64_t unread = fill(stream); unread > 0;)
    unread -= consumer.read({.count = 255}).size();
  EXPECT_EQ(fill(stream), 0U);
  EXPECT_LE(stream.info().used_bytes, capacity);
}

TEST_F(StrandedTest, AListHoldsThousandsOfScatteredElements) {
  List list = store.list("l", {.capacity = capacity});
  const std::vector<std::string_view> traffic(30, filler);
  for (std::uint64_t kept = 0; kept < survivors; ++kept) {
    list.push(Side::right, std::to_string(kept));
    for (int run = 0; run < (kept < 100 ? 100 : 8); ++run) {
      list.push_batch(Side::right, traffic);
      ASSERT_EQ(list.pop_batch(Side::right, {.count = traffic.size()}).size(), traffic.size());
    }
  }
  for (std::uint64_t kept = 0; kept < survivors; ++kept) {
    ASSERT_EQ(list.pop(Side::left), std::to_string(kept));
  }
}

using SlotsTest = StoreTest;

TEST_F(SlotsTest, RenamesUseNone) {
  constexpr std::uint64_t renames = 9000;
  for (std::uint64_t key = 0; key < renames; ++key) {
    const std::string from = std::to_string(key % 2);
    add_keyed(store.stream(from), key);
    ASSERT_TRUE(store.rename(from, std::to_string(1 - key % 2)));
  }
  const Stream stream = store.stream("0");
  EXPECT_EQ(keys(stream.range()), run_of(0, renames));
  EXPECT_LT(stream.info().used_bytes, 2 * mib);
}

TEST_F(SlotsTest, ThatHadSmallSegmentsTakeLargeOnes) {
  const Stream stream = store.stream("s");
  std::deque<Reservation> held;
  try {  // Each reservation that does not fit the tail takes a slot.
    for (;;) held.push_back(stream.reserve(15 * kib));
  } catch (const Error& error) {
    ASSERT_EQ(error.code(), Errc::pinned) << error.what();
  }
  held.clear();
  add_keyed(stream, 7, 4 * mib);
  EXPECT_EQ(keys(stream.range()), run_of(7, 1));
}

}  // namespace
}  // namespace shmq::test
