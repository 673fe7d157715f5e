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

template <class Holder>
constexpr int count_views = requires {
  std::declval<Holder>().begin();
}
+ requires {
  std::declval<Holder>().end();
}
+ requires {
  std::declval<Holder>()[0];
}
+ requires {
  std::declval<Holder>().front();
}
+ requires {
  std::declval<Holder>().back();
}
+ requires {
  std::declval<Holder>().bytes();
};

static_assert(count_views<const Batch&> == 5 && count_views<Batch> == 0);
static_assert(count_views<const Publications&> == 3 && count_views<Publications> == 0);
static_assert(count_views<const Reservation&> == 1 && count_views<Reservation> == 0);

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
  EXPECT_TRUE(other.exists());
  EXPECT_TRUE(store.destroy_stream("s"));

  EXPECT_FALSE(store.destroy_stream("s"));
  EXPECT_FALSE(store.find_stream("s"));
  EXPECT_EQ(store.stream("s").info().entries_added, 0U);
  EXPECT_FALSE(other.exists());
  EXPECT_EQ(other.try_add({{"k", "v"}}).error, Errc::stream_deleted);
  EXPECT_EQ(frame.try_commit().error, Errc::stream_deleted);
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { reader.read(); }, {"\"s\""}));
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { consumer.read(); }));
  other.destroy();
  EXPECT_TRUE(store.find_stream("s")) << "an old handle deleted the new stream";
}

class TokenTest : public StoreTest {
 protected:
  Id send(std::uint64_t key, std::string_view producer = "p") const {
    return add_keyed(stream, key, 64, {.token = {producer, std::to_string(key)}});
  }

  Stream stream = store.stream("s");
};

TEST_F(TokenTest, AProducerKilledAfterItsCommitGetsTheFirstIdBack) {
  Child producer([&] { send(0), stop_here(); });
  producer.await_pause();
  producer.kill();
  const Id first = stream.last_id();
  add_keyed(stream, 1);
  EXPECT_EQ(send(0), first);
  EXPECT_GT(send(0, "another"), first);
  EXPECT_EQ(keys(stream.range()), (std::vector<std::uint64_t>{0, 1, 0}));
  const TokenInfo info = stream.token_info();
  EXPECT_EQ(std::tuple(info.producers, info.tokens, info.added, info.repeated),
            std::tuple(2U, 2U, 2U, 1U));
}

TEST_F(TokenTest, WithoutANameTheContentIsTheToken) {
  const AddOptions options{.token = {"p"}};
  const Id first = stream.add({{"a", "1"}, {"b", "2"}}, options);
  EXPECT_EQ(stream.add({{"b", "2"}, {"a", "1"}}, options), first);
  stream.add({{"a", "2"}, {"b", "1"}}, options);
  stream.add({{"a1", ""}, {"b", "2"}}, options);
  stream.add({{"a", "1"}, {"b", "2"}, {"c", ""}, {"c", ""}}, options);
  EXPECT_EQ(stream.length(), 4U);
  EXPECT_EQ(briefly(stream.range()).front()["b"], "2");
}

TEST_F(TokenTest, ABatchHasOneTokenAndARepeatNeedsNoValidId) {
  const std::array batch{Message::raw("one"), Message::raw("two"), Message::raw("three")};
  const AddOptions options{.id = Id{5, 0}, .token = {"p", "m"}};
  EXPECT_EQ(stream.add_batch(batch, options), (Id{5, 2}));
  EXPECT_EQ(stream.add_batch(batch, options), (Id{5, 2}));
  const Batch entries = stream.range();
  ASSERT_EQ(entries.size(), 3U);
  EXPECT_EQ(entries[0]["payload"], "one");
  EXPECT_EQ(entries[2]["payload"], "three");
}

TEST_F(TokenTest, ATokenOutlivesItsEntryAndWorksOnAFullStream) {
  stream.set_capacity(limits::min_capacity);
  stream.set_policy(Policy::drop_oldest);
  const Id first = send(0);
  for (const std::uint64_t key : run_of(1, 1000)) add_keyed(stream, key);
  stream.set_policy(Policy::keep_all);
  fill(stream);
  EXPECT_EQ(send(0), first);
  EXPECT_TRUE(fails_with(Errc::full, [&] { send(1); }));
  stream.trim_to_length(0);
  send(1);
  add_keyed(stream, 2, limits::min_capacity / 2, {.token = {"p", "largest"}});
  EXPECT_EQ(keys(stream.range()), run_of(1, 2));
}

TEST_F(TokenTest, TheWindowBoundsCountAndAge) {
  stream.set_token_window({.per_producer = 3});
  const Id quiet = send(0, "quiet");
  std::vector<Id> sent;
  for (const std::uint64_t key : run_of(0, 2000)) sent.push_back(send(key));
  const std::uint64_t memory = stream.info().memory_bytes;
  EXPECT_EQ(stream.token_info().tokens, 4U);
  stream.set_token_window({.per_producer = 3});
  EXPECT_EQ(send(0, "quiet"), quiet);
  EXPECT_EQ(send(1997), sent[1997]);
  EXPECT_GT(send(1996), sent.back());
  EXPECT_LT(memory, mib / 2);

  stream.set_token_window({.lifetime = 1s});
  const auto start = std::chrono::system_clock::now();
  const Id again = send(0, "quiet");
  EXPECT_GT(again, quiet);
  EXPECT_TRUE(eventually([&] { return send(0, "quiet") != again; }));
  EXPECT_GE(std::chrono::system_clock::now() - start, 999ms);
}

TEST_F(TokenTest, ManyProducersAreAllRemembered) {
  stream.set_token_window({limits::token_lifetime, limits::tokens_per_producer});
  const auto send_all = [&] {
    std::vector<Id> sent;
    for (const std::uint64_t key : run_of(0, 10'000)) {
      sent.push_back(send(key, "busy"));
      sent.push_back(send(key, std::to_string(key)));
    }
    return sent;
  };
  const std::vector<Id> first = send_all();
  EXPECT_EQ(send_all(), first);
  EXPECT_EQ(stream.token_info().producers, 10'001U);
  EXPECT_EQ(stream.token_info().tokens, 20'000U);
}

TEST_F(TokenTest, RacingProducersAgreeOnOneEntryForEachToken) {
  constexpr std::size_t count = 5000;
  stream.set_token_window({limits::token_lifetime, limits::tokens_per_producer});
  const SharedArray<Id> answers(3 * count);
  std::vector<Child> rivals;
  for (std::size_t rival = 0; rival < 3; ++rival) {
    rivals.emplace_back([&] {
      for (std::size_t key = 0; key < count; ++key) answers[rival * count + key] = send(key);
    });
  }
  for (Child& rival : rivals) EXPECT_TRUE(rival.succeeds());
  const Batch entries = stream.range();
  ASSERT_EQ(keys(entries), run_of(0, count));
  for (std::size_t at = 0; at < 3 * count; ++at) ASSERT_EQ(answers[at], entries[at % count].id());
}

TEST_F(TokenTest, BadTokensAndWindowsAreRefused) {
  const auto refused = [](const auto& call) { return fails_with(Errc::invalid_argument, call); };
  EXPECT_TRUE(refused([&] { send(0, ""); }));
  EXPECT_TRUE(refused([&] { stream.reserve(8).commit({.token = {"p"}}); }));
  for (const TokenWindow window : {TokenWindow{0s}, {86'401s}, {1s, 0}, {1s, 10'001}}) {
    EXPECT_TRUE(refused([&] { stream.set_token_window(window); }));
  }
  EXPECT_EQ(stream.length(), 0U);
  EXPECT_EQ(stream.token_info().window, TokenWindow());
}

}  // namespace
}  // namespace shmq::test
