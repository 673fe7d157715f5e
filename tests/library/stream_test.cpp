// Adding, IDs, ranges, readers and deletion.
#include <cstring>

#include "support/support.hpp"

namespace shmq::test {
namespace {

class StreamTest : public StoreTest {
 protected:
  void add_run(std::uint64_t count) const {
    for (std::uint64_t key = 0; key < count; ++key) add_keyed(stream, key, 64, {.id = Id{key + 1}});
  }

  Stream stream = store.stream("s");
};

std::uint64_t wall_ms() {
  const auto time = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(time / 1ms);
}

void fill_frame(const Reservation& frame, std::uint64_t key) {
  const std::string payload = make_payload(key, frame.bytes().size());
  std::memcpy(frame.bytes().data(), payload.data(), payload.size());
}

TEST(IdTest, ParsesOnlyWholeIds) {
  EXPECT_EQ(Id::parse("5-7"), (Id{5, 7}));
  EXPECT_EQ(Id::parse("5", 9), (Id{5, 9}));
  EXPECT_EQ(Id::parse(to_string(Id::max())), Id::max());
  for (const char* text : {"", "-", "5-", "-5", "5-6-7", "x", "5 ", "18446744073709551616"}) {
    EXPECT_EQ(Id::parse(text), std::nullopt) << text;
  }
}

TEST_F(StreamTest, FieldsKeepTheirOrderAndAnyBytes) {
  const std::string zeroes(20'000, '\0');
  const std::vector<Field> fields{{"b", "1"}, {"", ""}, {"b", "2"}, {"\xff\n", zeroes}, {"", ""}};
  const Id id = stream.add(fields);

  const Batch batch = attach().stream("s").range();
  ASSERT_EQ(ids(batch), std::vector{id});
  EXPECT_EQ(std::vector<Field>(batch[0].begin(), batch[0].end()), fields);
  EXPECT_EQ(batch[0]["b"], "1");
  EXPECT_EQ(batch[0].find("c"), std::nullopt);
  EXPECT_TRUE(fails_with(Errc::no_such_field, [&] { batch[0]["c\x1b"]; }, {"\"c\\x1b\""}));
}

TEST_F(StreamTest, ARawPayloadAndThePayloadFieldReadAlike) {
  stream.add(Message::raw("abc"));
  stream.add({{"payload", "abc"}});
  stream.add(Message::raw(""));
  const Batch batch = stream.range();
  ASSERT_EQ(batch.size(), 3U);
  EXPECT_TRUE(batch[0].is_raw() && !batch[1].is_raw());
  EXPECT_EQ(*batch[0].begin(), *batch[1].begin());
  EXPECT_EQ(batch[1].payload().size(), 3U);
  EXPECT_EQ(std::distance(batch[2].begin(), batch[2].end()), 1);
}

TEST_F(StreamTest, AutomaticIdsCarryTheTrueMillisecond) {
  for (int round = 0; round < 20'000; ++round) {
    const std::uint64_t before = wall_ms();
    const Id id = stream.add({{"k", "v"}});
    ASSERT_GE(id.ms, before);
    ASSERT_LE(id.ms, wall_ms());
  }
}

TEST_F(StreamTest, ChosenIdsMustRiseAndAutomaticOnesFollowThem) {
  const auto add = [&](const AddOptions& options) { return stream.try_add({{"k", "v"}}, options); };
  EXPECT_EQ(add({.id = Id{0, 0}}).error, Errc::id_too_small);
  EXPECT_EQ(add({.ms = 0}).value, (Id{0, 1}));
  EXPECT_EQ(add({.ms = 5}).value, (Id{5, 0}));
  EXPECT_EQ(add({.ms = 5}).value, (Id{5, 1}));
  EXPECT_EQ(add({.ms = 4}).error, Errc::id_too_small);
  EXPECT_TRUE(fails_with(Errc::id_too_small,
                         [&] {
                           add_keyed(stream, 0, 16, {.id = Id{5, 1}});
                         },
                         {"5-1"}));

  const std::uint64_t future = wall_ms() + 3'600'000;
  EXPECT_TRUE(add({.id = Id{future, UINT64_MAX}}));
  EXPECT_EQ(add({.ms = future}).error, Errc::id_too_small);
  EXPECT_EQ(add({}).value, (Id{future + 1, 0}));
  EXPECT_TRUE(add({.id = Id::max()}));
  EXPECT_EQ(add({}).error, Errc::ids_exhausted);
  EXPECT_EQ(stream.length(), 6U);
}

TEST_F(StreamTest, ABatchCountsUpFromItsFirstId) {
  const std::vector<Message> three(3, Message::raw("x"));
  EXPECT_EQ(stream.add_batch(three, {.id = Id{7, UINT64_MAX - 1}}), (Id{8, 0}));
  EXPECT_EQ(ids(stream.range()), (std::vector<Id>{{7, UINT64_MAX - 1}, {7, UINT64_MAX}, {8, 0}}));
  EXPECT_EQ(stream.try_add_batch(three, {.id = Id{UINT64_MAX, UINT64_MAX - 1}}).error,
            Errc::ids_exhausted);
  EXPECT_EQ(stream.length(), 3U);
}

TEST_F(StreamTest, BadArgumentsAddNothing) {
  EXPECT_EQ(stream.try_add(std::vector<Field>()).error, Errc::invalid_argument);
  EXPECT_EQ(stream.try_add_batch({}).error, Errc::invalid_argument);
  EXPECT_EQ(stream.try_add({{"k", "v"}}, {.id = Id{1}, .ms = 1}).error, Errc::invalid_argument);
  EXPECT_EQ(stream.try_reserve(limits::entry_bytes + 1).error, Errc::too_large);
  const Stream small = store.stream("small", {.capacity = 64 * kib});
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { add_keyed(small, 0, 32 * kib + 1); },
                         {"32768", "raise the capacity"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { stream.reader().read({.count = 0}); }));
  EXPECT_EQ(stream.length() + small.length(), 0U);
}

TEST_F(StreamTest, AReservationTakesItsPlaceWhenCommitted) {
  Reservation first = stream.reserve(100);
  Reservation dropped = stream.reserve(100);
  add_keyed(stream, 0);
  first.shrink(40);
  fill_frame(first, 1);
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { first.shrink(41); }));
  EXPECT_EQ(stream.length(), 1U);

  Reservation moved = std::move(first);
  moved.commit();
  dropped = {};
  EXPECT_EQ(keys(stream.range()), run_of(0, 2));
  EXPECT_EQ(moved.try_commit().error, Errc::invalid_argument);
}

TEST_F(StreamTest, AReservationSurvivesItsSegmentBeingLapped) {
  const Stream ring = store.stream("ring", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  for (const std::size_t size : {100 * std::size_t{1}, 20 * kib}) {
    Reservation frame = ring.reserve(size);
    fill_frame(frame, 77);
    for (std::uint64_t key = 0; key < 5000; ++key) add_keyed(ring, key);
    frame.commit();
    EXPECT_EQ(keys(ring.reverse_range({.count = 2})), (std::vector<std::uint64_t>{77, 4999}));
  }
}

TEST_F(StreamTest, TheLargestFrameIsReadWhereItWasWritten) {
  const Stream frames = store.stream("frames", {.capacity = 64 * mib});
  Consumer me = frames.group("g").consumer("c");
  for (std::uint64_t key = 0; key < 4; ++key) {
    Reservation frame = frames.reserve(limits::entry_bytes);
    fill_frame(frame, key);
    const std::byte* const place = frame.bytes().data();
    frames.add({{"between", "frames"}});
    ASSERT_EQ(me.ack(me.read()), 1U);
    frame.commit();
    const Batch batch = me.read();
    ASSERT_EQ(keys(batch), run_of(key, 1));
    EXPECT_EQ(batch[0].payload().data(), place);
    me.ack(batch);
  }
}

TEST_F(StreamTest, RangesSpanSegmentsBothWays) {
  add_run(5000);
  EXPECT_EQ(keys(stream.range()), run_of(0, 5000));
  EXPECT_EQ(keys(stream.range({Id{11}, Id{4000}})), run_of(10, 3990));
  EXPECT_EQ(keys(stream.range({Id{10, 1}, Id::max(), 3})), run_of(10, 3));
  EXPECT_EQ(keys(stream.reverse_range({.last = Id{9, 5}, .count = 2})),
            (std::vector<std::uint64_t>{8, 7}));
  EXPECT_EQ(stream.reverse_range().size(), 5000U);
  EXPECT_TRUE(stream.range({Id{9}, Id{8}}).empty());
  EXPECT_TRUE(stream.range({.first = Id{5001}}).empty());
}

TEST_F(StreamTest, TrimmingKeepsTheLastId) {
  add_run(3000);
  EXPECT_EQ(stream.trim_before(Id{1001}), 1000U);
  EXPECT_EQ(stream.trim_to_length(5000), 0U);
  EXPECT_EQ(stream.trim_to_length(10), 1990U);
  EXPECT_EQ(keys(stream.range()), run_of(2990, 10));
  add_keyed(stream, 3000, 64, {.id = Id{3001}, .min_id = Id{3000}});
  EXPECT_EQ(keys(stream.range()), run_of(2999, 2));
  EXPECT_EQ(stream.trim_to_length(0), 2U);
  EXPECT_TRUE(stream.reverse_range().empty());
  EXPECT_EQ(stream.info().last_id, Id{3001});
  EXPECT_EQ(stream.info().entries_added, 3001U);
}

TEST_F(StreamTest, AReaderStartsWhereItIsTold) {
  add_run(10);
  Reader oldest = stream.reader();
  Reader middle = stream.reader(Start::after(Id{4}));
  Reader newest = stream.reader(Start::newest());
  Reader now = stream.reader(Start::now());
  Reader future = stream.reader(Start::after(Id{11}));
  EXPECT_TRUE(now.read().empty());
  add_keyed(stream, 10, 64, {.id = Id{11}});
  add_keyed(stream, 11, 64, {.id = Id{12}});

  EXPECT_EQ(keys(oldest.read({.count = 3})), run_of(0, 3));
  EXPECT_EQ(oldest.position(), Id{3});
  EXPECT_EQ(keys(middle.read()), run_of(4, 8));
  EXPECT_EQ(keys(newest.read()), run_of(9, 3));
  EXPECT_EQ(keys(now.read()), run_of(10, 2));
  EXPECT_EQ(keys(future.read()), run_of(11, 1));

  oldest.skip_to_newest();
  const Batch batch = oldest.read();
  EXPECT_EQ(keys(batch), run_of(11, 1));
  EXPECT_EQ(batch.missed(), 0U);
  oldest.skip_to_newest();
  EXPECT_TRUE(oldest.read().empty());
  oldest.seek(Start::oldest());
  EXPECT_EQ(oldest.read().size(), 12U);
}

TEST_F(StreamTest, BatchesOutliveTheirHandlesAndLaterReads) {
  add_run(100);
  std::vector<Batch> batches;
  {
    Reader reader = attach().stream("s").reader();
    for (int round = 0; round < 100; ++round) batches.push_back(reader.read({.count = 1}));
  }
  stream.destroy();
  for (std::uint64_t key = 0; key < 100; ++key) EXPECT_EQ(keys(batches[key]), run_of(key, 1));
}

TEST_F(StreamTest, DeletionFailsOldHandlesAndFreesTheName) {
  add_run(3);
  const Stream other = attach().stream("s");
  Reader reader = other.reader();
  Consumer consumer = other.group("g").consumer("c");
  Reservation frame = other.reserve(8);
  EXPECT_TRUE(store.destroy_stream("s"));

  EXPECT_FALSE(store.destroy_stream("s"));
  EXPECT_FALSE(store.find_stream("s"));
  EXPECT_EQ(store.stream("s").info().entries_added, 0U);
  EXPECT_EQ(other.try_add({{"k", "v"}}).error, Errc::stream_deleted);
  EXPECT_EQ(frame.try_commit().error, Errc::stream_deleted);
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { reader.read(); }, {"\"s\""}));
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { consumer.read(); }));
  other.destroy();
  EXPECT_TRUE(store.find_stream("s")) << "an old handle deleted the new stream";
}

}  // namespace
}  // namespace shmq::test
