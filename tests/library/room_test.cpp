// Capacity, the three policies, and how much memory a stream takes.
#include <sys/resource.h>
#include <unistd.h>

#include <random>

#include "support/support.hpp"

namespace shmq::test {
namespace {

class RoomTest : public StoreTest {
 protected:
  [[nodiscard]] Stream ring(Policy policy, std::uint64_t capacity = 128 * kib) const {
    return store.stream("ring", {.capacity = capacity, .policy = policy});
  }
};

std::uint64_t drain(Consumer& consumer) {
  std::uint64_t count = 0;
  while (const std::size_t some = consumer.ack(consumer.read({.count = 1000}))) count += some;
  return count;
}

TEST_F(RoomTest, ByDefaultNothingUnconsumedIsDroppedAndFullNamesWhoHoldsTheRoom) {
  const Stream stream = store.stream("s", {.capacity = 128 * kib});
  const auto add = [&] { add_keyed(stream, 0); };
  const std::uint64_t count = fill(stream);
  EXPECT_GT(count * 100, 112 * kib) << "too much of the capacity is wasted";
  EXPECT_TRUE(fails_with(Errc::full, add, {"131072", "no consumer group", "raise its capacity"}));

  Consumer quick = stream.group("quick").consumer("q");
  Consumer slow = stream.group("slow").consumer("w1");
  EXPECT_EQ(drain(quick), count);
  EXPECT_TRUE(fails_with(Errc::full, add, {"\"slow\" has " + std::to_string(count)}));
  {
    const Batch batch = slow.read({.count = all});
    EXPECT_EQ(keys(batch), run_of(0, count));
    EXPECT_TRUE(fails_with(Errc::full, add, {"\"w1\"", to_string(batch[0].id())}));
    slow.ack(batch);
  }
  EXPECT_EQ(stream.length(), count) << "history went before its room was needed";
  EXPECT_GT(fill(stream), count * 3 / 4);
}

TEST_F(RoomTest, AnEntryThatStaysPendingDoesNotFillTheRing) {
  const Stream stream = ring(Policy::recycle_consumed);
  Consumer stuck = stream.group("g").consumer("stuck");
  Consumer busy = stream.group("g").consumer("busy");
  add_keyed(stream, 0);
  ASSERT_EQ(stuck.read().size(), 1U);
  std::uint64_t next = 1;
  for (int lap = 0; lap < 20; ++lap) {
    const std::uint64_t count = fill(stream, next);
    ASSERT_GT(count, 900U);
    ASSERT_EQ(drain(busy), count);
    next += count;
  }
  EXPECT_EQ(keys(stuck.read_pending()), run_of(0, 1));

  const std::uint64_t length = stream.length();
  const Batch everything = stream.reader().read({.count = all});
  EXPECT_EQ(everything.size(), length);
  EXPECT_EQ(everything.missed(), next - length);
  EXPECT_EQ(stream.trim_to_length(length - 1), 1U) << "the gap was counted as entries";
}

TEST_F(RoomTest, DropOldestTellsReadersAndGroupsWhatTheyMissed) {
  const Stream stream = ring(Policy::drop_oldest);
  Reader reader = stream.reader();
  Consumer consumer = stream.group("g").consumer("c");
  for (std::uint64_t key = 0; key < 10'000; ++key) add_keyed(stream, key);
  const std::uint64_t gone = 10'000 - stream.length();
  ASSERT_GT(gone, 0U);
  for (const Batch& batch : {reader.read({.count = 5}), consumer.read({.count = 5})}) {
    EXPECT_EQ(batch.missed(), gone);
    EXPECT_EQ(keys(batch), run_of(gone, 5));
  }
  EXPECT_EQ(reader.read().missed() + consumer.read().missed(), 0U);
}

TEST_F(RoomTest, KeepAllMakesRoomOnlyByTrimming) {
  const Stream stream = ring(Policy::keep_all);
  Consumer consumer = stream.group("g").consumer("c");
  const std::uint64_t count = fill(stream);
  drain(consumer);
  EXPECT_TRUE(fails_with(Errc::full, [&] { add_keyed(stream, 0); }, {"keep_all", "trim"}));
  add_keyed(stream, count, 64, {.max_length = 100});
  EXPECT_EQ(keys(stream.range()), run_of(count - 99, 100));
}

TEST_F(RoomTest, FailedAddsAndDroppedReservationsTakeNoRoom) {
  const Stream stream = ring(Policy::keep_all);
  add_keyed(stream, 0);
  for (std::size_t round = 0; round < 5000; ++round) {
    ASSERT_EQ(stream.try_add({{"k", "v"}}, {.id = Id{1}}).error, Errc::id_too_small);
    ASSERT_TRUE(stream.try_reserve(round * 10));
  }
  EXPECT_GT(fill(stream) * 100, 100 * kib);
  EXPECT_LE(stream.info().memory_bytes, 256 * kib);
}

TEST_F(RoomTest, AFailedCommitCanBeRepeated) {
  const Stream stream = ring(Policy::keep_all);
  Reservation frame = stream.reserve(2000);
  std::ranges::copy(std::as_bytes(std::span<const char>(make_payload(9, 2000))),
                    frame.bytes().begin());
  fill(stream);
  EXPECT_EQ(frame.try_commit().error, Errc::full);
  stream.trim_to_length(0);
  frame.commit();
  EXPECT_EQ(keys(stream.range()), run_of(9, 1));
}

TEST_F(RoomTest, CapacityCanBeRaisedUnderABlockedWriter) {
  const Stream stream = ring(Policy::keep_all);
  const std::uint64_t count = fill(stream);
  Child writer([&] {
    for (std::uint64_t key = count; key < 300'000; ++key) {
      add_keyed(stream, key, 64, {.block = patience});
    }
  });
  writer.await_sleep();
  attach().stream("ring").set_capacity(40 * mib);
  ASSERT_TRUE(writer.succeeds());
  EXPECT_EQ(keys(stream.range()), run_of(0, 300'000));
}

TEST_F(RoomTest, OptionsApplyWhicheverProcessOpensFirst) {
  const Stream stream = store.stream("s");
  attach().stream("s", {.capacity = 1 * mib, .policy = Policy::keep_all});
  attach().stream("s", {.capacity = 64 * kib});
  EXPECT_EQ(stream.info().capacity, 1 * mib);
  attach().stream("s", {.capacity = 2 * mib, .policy = Policy::keep_all});
  EXPECT_EQ(stream.info().capacity, 2 * mib);
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] { store.stream("s", {.policy = Policy::drop_oldest}); },
                         {"keep_all"}));
  EXPECT_EQ(stream.info().policy, Policy::keep_all);
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { store.stream("t", {.capacity = 1}); }));
  EXPECT_FALSE(store.find_stream("t"));
}

TEST_F(RoomTest, ASettingThatWasChangedOnTheOpenStreamPrevailsOverOpenersOptions) {
  const StreamOptions of_application{.capacity = 4 * mib, .policy = Policy::keep_all};
  const Stream stream = store.stream("s", of_application);
  stream.set_policy(Policy::drop_oldest);
  EXPECT_EQ(attach().stream("s", of_application).info().policy, Policy::drop_oldest);
  EXPECT_EQ(attach().stream("s", {.capacity = 8 * mib}).info().capacity, 8 * mib);
  stream.set_capacity(mib);
  EXPECT_EQ(attach().stream("s", of_application).info().capacity, mib);
}

TEST_F(RoomTest, MemoryFollowsWhatIsKept) {
  const Stream stream = store.stream("s");
  Consumer consumer = stream.group("g").consumer("c");
  EXPECT_LE(stream.info().memory_bytes, 128 * kib);

  for (std::uint64_t key = 0; key < 500'000; ++key) add_keyed(stream, key);
  EXPECT_LE(stream.info().memory_bytes, 500'000 * (64 + 48 + 16));
  for (std::uint64_t key = 0; key < 300'000; ++key) {
    add_keyed(stream, key, 64, {.max_length = 1000});
    if (key % 500 == 0) drain(consumer);
    if (key > 50'000 && key % 1000 == 0) {
      ASSERT_LE(stream.info().memory_bytes, 2 * mib);
    }
  }
  EXPECT_EQ(stream.length(), 1000U);

  for (std::uint64_t key = 0; key < 200'000; ++key) add_keyed(stream, key);
  stream.trim_to_length(0);
  EXPECT_LE(stream.info().memory_bytes, 2 * mib);
}

TEST_F(RoomTest, TrimmedEntriesThatStayPendingCannotUseUpTheSlots) {
  const Stream stream = store.stream("s", {.policy = Policy::drop_oldest});
  Consumer consumer = stream.group("g").consumer("never acknowledges");
  const std::string payload(1900, 'x');
  for (int round = 0; round < 150'000; ++round) {
    stream.add(Message::raw(payload), {.max_length = 10});
    ASSERT_EQ(consumer.read().size(), 1U);
  }
  EXPECT_LE(stream.info().used_bytes, stream.info().capacity);
}

TEST_F(RoomTest, ASegmentThatCouldNotBeFreedIsNotReusedWithItsOldDeliveryStates) {
  const Stream stream = ring(Policy::keep_all, 1 * mib);
  Consumer consumer = stream.group("g").consumer("c");
  Child user([&] {
    rlimit limit{};
    ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
    const rlimit none{0, limit.rlim_max};
    for (int round = 0; round < 6; ++round) {
      const std::uint64_t count = fill(stream);
      ASSERT_EQ(drain(consumer), count);
      ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
      ASSERT_EQ(stream.trim_to_length(0), count);
      ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
    }
  });
  EXPECT_TRUE(user.succeeds());
}

TEST_F(RoomTest, MixedSizesStayWithinTheCapacity) {
  const std::uint64_t capacity = 8 * mib;
  const Stream stream = ring(Policy::drop_oldest, capacity);
  std::mt19937_64 random(1);
  const std::string bytes(capacity / 2, 'x');
  for (int round = 0; round < 20'000; ++round) {
    const std::size_t size = random() % (random() % 300 == 0 ? bytes.size() : 2000);
    stream.add(Message::raw(std::string_view(bytes).substr(0, size)));
    if (round % 20 == 0) {
      ASSERT_LE(stream.info().memory_bytes, capacity + 1 * mib);
    }
  }
}

// Each page of a segment that is freed and allocated again costs a page fault.
TEST_F(RoomTest, MixedSizesMostlyReuseTheirSegments) {
  const Stream stream = ring(Policy::drop_oldest, 32 * mib);
  const std::string bytes(mib / 2, 'x');
  std::minstd_rand random;
  const auto page_faults_for = [&](int adds) {
    rusage before{};
    rusage after{};
    ::getrusage(RUSAGE_SELF, &before);
    while (adds-- > 0)
      stream.add(Message::raw(std::string_view(bytes).substr(0, 1U << random() % 20)));
    ::getrusage(RUSAGE_SELF, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  page_faults_for(20'000);
  EXPECT_LT(page_faults_for(5000), 20'000) << "those adds have filled about 64,000 pages";
}

TEST_F(RoomTest, AStreamThatIsAskedForAtEachUseIsAlwaysTheCurrentOne) {
  const Store other = attach();
  const std::vector<std::function<void()>> ends{
      [&] { other.stream("s").destroy(); }, [&] { other.rename("s", "t"); },
      [&] { std::filesystem::remove(path / "s.stream"); }};
  for (const auto& end : ends) {
    add_keyed(store.stream("s"), 0);
    add_keyed(store.stream("s"), 1);
    EXPECT_EQ(keys(other.stream("s").range()), run_of(0, 2));
    end();
    EXPECT_FALSE(store.find_stream("s"));
  }
}

TEST_F(RoomTest, PrefaultTakesAllTheMemoryAtOnce) {
  const Stream stream = ring(Policy::recycle_consumed, 8 * mib);
  Consumer consumer = stream.group("g").consumer("c");
  stream.prefault();
  const std::uint64_t memory = stream.info().memory_bytes;
  EXPECT_GE(memory, 8 * mib);
  attach().stream("ring").prefault();
  for (int lap = 0; lap < 3; ++lap) {
    ASSERT_GT(fill(stream), 70'000U);
    drain(consumer);
    EXPECT_NEAR(static_cast<double>(stream.info().memory_bytes), static_cast<double>(memory),
                16 * kib);
  }
}

TEST_F(RoomTest, ABatchKeepsItsBytesWhileTheRingIsLapped) {
  const Stream stream = ring(Policy::drop_oldest);
  for (std::uint64_t key = 0; key < 1000; ++key) add_keyed(stream, key);
  Child pinner([&] {
    const Batch batch = stream.range();
    stop_here();
    EXPECT_EQ(keys(batch), run_of(0, 1000));
  });
  pinner.await_pause();
  for (std::uint64_t key = 0; key < 20'000; ++key) add_keyed(stream, key + 1000);
  const std::uint64_t while_held = stream.info().memory_bytes;
  pinner.resume();
  ASSERT_TRUE(pinner.succeeds());
  for (std::uint64_t key = 0; key < 2000; ++key) add_keyed(stream, key);
  EXPECT_LT(stream.info().memory_bytes, while_held - 64 * kib);
}

TEST_F(RoomTest, PastTheSpareLimitAddNamesThePinnerAndItsDeathEndsIt) {
  const Stream stream = ring(Policy::drop_oldest, 32 * mib);
  Child hoarder([&] {
    std::vector<Reservation> hoard;
    while (auto frame = stream.try_reserve(16 * mib)) hoard.push_back(std::move(frame.value));
    EXPECT_GE(hoard.size(), 32U);
    stop_here();
  });
  hoarder.await_pause();
  const auto add = [&] { stream.reserve(16 * mib).commit(); };
  EXPECT_TRUE(fails_with(Errc::pinned, add, {"process " + std::to_string(hoarder.pid())}));
  hoarder.kill();
  add();
  EXPECT_LE(stream.info().memory_bytes, 32 * mib);
}

TEST_F(RoomTest, PastThePinLimitReadsNameThePinner) {
  const Stream stream = store.stream("s");
  add_keyed(stream, 0);
  std::vector<Batch> hoard;
  for (std::size_t pin = 0; pin < limits::pins_per_stream; ++pin) hoard.push_back(stream.range());
  EXPECT_TRUE(fails_with(Errc::limit_reached, [&] { static_cast<void>(stream.range()); },
                         {"process " + std::to_string(::getpid())}));
  hoard.pop_back();
  EXPECT_EQ(stream.range().size(), 1U);
}

}  // namespace
}  // namespace shmq::test
