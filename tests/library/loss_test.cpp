// Whoever misses entries is told: late readers and groups, workers, and the group's totals.
#include "support/support.hpp"

namespace shmq::test {
namespace {

class LossTest : public StoreTest {
 protected:
  /// The entry with key n has the ID n + 1.
  void add(std::uint64_t count) {
    for (; count > 0; --count, ++added) add_keyed(stream, added, 64, {.id = Id{added + 1}});
  }

  /// Checks the first read of a reader and a group that are created at `start`, and of a reader
  /// and a group that are moved there.
  void expect_missed(Start start, std::uint64_t count) {
    Reader fresh = stream.reader(start);
    Reader moved = stream.reader(Start::now());
    moved.seek(start);
    const Group late = stream.create_group("late", start);
    const Group rewound = stream.create_group("rewound", Start::now());
    rewound.seek(start);
    Consumer first = late.consumer("c");
    Consumer second = rewound.consumer("c");
    for (const std::uint64_t expected : {count, std::uint64_t{0}}) {
      for (const Batch& batch : {fresh.read(), moved.read(), first.read(), second.read()}) {
        EXPECT_EQ(batch.missed(), expected) << "after " << start.id;
      }
    }
    EXPECT_EQ(std::pair(late.info().missed, rewound.info().missed), std::pair(count, count));
    stream.destroy_group("late");
    stream.destroy_group("rewound");
  }

  /// Runs a worker until it has handled the newest entry.
  WorkerStats work(const Group& group) {
    const std::stop_source stop;
    const auto handle = [&](const Entry& entry) {
      if (entry.id() == Id{added}) stop.request_stop();
    };
    const auto note = [&](const WorkerEvent& event) {
      events.emplace_back(event.kind, event.count);
    };
    return Worker(group, handle, {.on_event = note}).run(stop.get_token());
  }

  Stream stream = store.stream("s", {.capacity = 128 * kib, .policy = Policy::drop_oldest});
  std::uint64_t added = 0;
  std::vector<std::pair<WorkerEvent::Kind, std::uint64_t>> events;
};

TEST_F(LossTest, AStartThatWasTrimmedIsReportedExactly) {
  add(20);
  expect_missed(Start::oldest(), 0);
  stream.trim_to_length(5);
  expect_missed(Start::oldest(), 15);
  expect_missed(Start::after(Id{10}), 5);
  expect_missed(Start::after(Id{15}), 0);
  expect_missed(Start::oldest().ignoring_gone(), 0);
  expect_missed(Start::newest(), 0);
  EXPECT_EQ(stream.create_group("counted", Start::oldest(), 7).info().entries_read, 7U);
}

TEST_F(LossTest, AStartWhoseRoomWasReusedIsReported) {
  add(10'000);
  const std::uint64_t gone = added - stream.length();
  expect_missed(Start::oldest(), gone);
  expect_missed(Start::after(Id{gone - 1}), gone);
  expect_missed(Start::after(Id{gone}), 0);
  expect_missed(Start::after(Id{1}).ignoring_gone(), 0);
}

TEST_F(LossTest, AStartInAGapCountsOnlyThatGap) {
  add(900);
  const std::vector<Id> all_ids = ids(stream.range());
  stream.remove(std::span(all_ids).subspan(10, 880));
  Reader reader = stream.reader(Start::after(Id{500}));
  const Batch batch = reader.read();
  EXPECT_EQ(keys(batch), run_of(890, 10));
  EXPECT_GE(batch.missed(), 390U);
  EXPECT_LE(batch.missed(), 880U);
}

TEST_F(LossTest, ASelectorWakesForAStartThatHasGone) {
  add(3);
  stream.trim_to_length(0);
  Reader reader = stream.reader();
  Consumer consumer = stream.group("g").consumer("c");
  Selector selector;
  selector.add(reader);
  selector.add(consumer);
  EXPECT_EQ(selector.wait({}).size(), 2U);
  EXPECT_EQ(reader.read().missed() + consumer.read().missed(), 6U);
  EXPECT_TRUE(selector.wait({}).empty());
}

TEST_F(LossTest, SkippingToTheNewestCountsWhatItPasses) {
  Reader early = stream.reader();
  Reader ahead = stream.reader(Start::after(Id{9990}));
  add(10'000);
  Reader late = stream.reader();
  EXPECT_EQ(early.skip_to_newest(), 9999U);
  EXPECT_EQ(late.skip_to_newest(), 9999U);
  EXPECT_EQ(ahead.skip_to_newest(), 9U);
  EXPECT_EQ(late.skip_to_newest(), 0U);
  const Batch batch = late.read();
  EXPECT_EQ(std::pair(keys(batch), batch.missed()), std::pair(run_of(9999, 1), 0UL));
  EXPECT_EQ(late.skip_to_newest(), 0U);
}

TEST_F(LossTest, ADeclaredGroupHoldsItsEntriesBeforeItsProcessStarts) {
  const StreamOptions options{.capacity = 64 * kib, .groups = {"billing", "mail"}};
  const Stream orders = store.stream("orders", options);
  const std::uint64_t count = fill(orders);
  Consumer billing = orders.group("billing").consumer("c");
  EXPECT_EQ(billing.ack(billing.read({.count = all})), count);
  EXPECT_EQ(fill(orders), 0U);
  const Batch mail = attach().stream("orders", options).group("mail").consumer("c").read({all});
  EXPECT_EQ(keys(mail), run_of(0, count));

  EXPECT_TRUE(
      fails_with(Errc::too_large, [&] { store.stream("t", {.groups = {std::string(256, 'g')}}); }));
  EXPECT_FALSE(store.find_stream("t"));
}

TEST_F(LossTest, EveryEntryIsAcknowledgedPendingMissedOrDropped) {
  const Group group = stream.group("g");
  Consumer consumer = group.consumer("c");
  std::uint64_t acknowledged = 0;
  for (unsigned round = 0; round < 60; ++round) {
    add(round % 10 == 0 ? 3000 : 300);
    const Batch batch = consumer.read({.count = 400});
    if (round % 3 == 0) acknowledged += consumer.ack(batch);
    if (round % 7 == 0) stream.trim_to_length(100);
    if (round % 14 == 0) consumer.auto_claim();
  }
  consumer.read({.count = all});
  const GroupInfo info = group.info();
  EXPECT_GT(std::min(info.missed, info.dropped), 1000U);
  EXPECT_EQ(acknowledged + group.pending_summary().count + info.missed + info.dropped, added);

  stream.destroy_group("g");
  const GroupInfo next = stream.group("g").info();
  EXPECT_EQ(next.missed + next.dropped, 0U);
}

TEST_F(LossTest, OnlyTheSegmentThatRetiresCountsAsDropped) {
  for (const std::uint64_t capacity : {64 * kib, 96 * kib, 128 * kib}) {
    const Stream own = store.stream(std::to_string(capacity), {.capacity = capacity});
    const Group group = own.group("g");
    Consumer consumer = group.consumer("c");
    // The oldest segment stays, and all later ones may go. Laps put those in changing slots.
    add_keyed(own, 0);
    ASSERT_EQ(consumer.read().size(), 1U);
    for (std::uint64_t pending = 1; pending < 5000; ++pending) {
      const Id id = add_keyed(own, pending);
      ASSERT_EQ(consumer.read().size(), 1U);
      own.remove(id);
      ASSERT_EQ(group.pending_summary().count + group.info().dropped, pending + 1);
    }
  }
}

TEST_F(LossTest, OneWorkerReportsWhatItsGroupLost) {
  const Group group = stream.group("g");
  add(7);
  group.consumer("slow").read();
  add(5000);
  const std::uint64_t missed = 5000 - stream.length();
  const WorkerStats stats = work(group);
  EXPECT_EQ(std::tuple(stats.missed, stats.dropped, stats.acknowledged),
            std::tuple(missed, 7U, stream.length()));
  add(1);
  work(group);
  EXPECT_EQ(events, (decltype(events){{WorkerEvent::Kind::missed, missed},
                                      {WorkerEvent::Kind::dropped, 7}}));
}

TEST_F(LossTest, AGroupCountsItsDeadLetters) {
  const Group group = stream.group("g");
  add(3);
  const std::stop_source stop;
  const auto fail = [&](const Entry& entry) {
    if (entry.id() != Id{3}) throw std::runtime_error("no");
    stop.request_stop();
  };
  Worker(group, fail, {.max_deliveries = 1}).run(stop.get_token());
  EXPECT_EQ(group.info().dead_lettered, 2U);
}

}  // namespace
}  // namespace shmq::test
