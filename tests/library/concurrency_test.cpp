// Many processes, and many threads, on one small ring.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "support/support.hpp"

namespace shmq::test {
namespace {

constexpr std::uint64_t ring_bytes = 256 * kib;
constexpr std::uint64_t writers = 4;
constexpr std::uint64_t per_writer = 30'000;
constexpr std::uint64_t all_entries = writers * per_writer;
constexpr std::size_t groups = 2;
constexpr int consumers_per_group = 4;

class ConcurrencyTest : public StoreTest {
 protected:
  ConcurrencyTest() {
    for (std::size_t group = 0; group < groups; ++group) stream.group(std::to_string(group));
  }

  // Mixes sizes from 16 bytes to more than a segment, and all three ways of adding.
  void write(const Stream& to, std::uint64_t writer) const {
    std::mt19937_64 random(writer);
    const AddOptions options{.block = patience};
    for (std::uint64_t key = writer * per_writer; key < (writer + 1) * per_writer;) {
      const std::size_t size = random() % (random() % 200 == 0 ? 30'000 : 400);
      const std::uint64_t way = random() % 8;
      const std::uint64_t count =
          way == 0 && size < 400 && key % per_writer < per_writer - 5 ? 5 : 1;
      std::vector<std::string> payloads;
      std::vector<Message> messages;
      for (std::uint64_t i = 0; i < count; ++i) payloads.push_back(make_payload(key++, size));
      for (const std::string& payload : payloads) messages.push_back(Message::raw(payload));
      if (way == 1) {
        Reservation frame = to.reserve(payloads[0].size(), options);
        std::memcpy(frame.bytes().data(), payloads[0].data(), payloads[0].size());
        frame.commit(options);
      } else {
        to.add_batch(messages, options);
      }
      bytes[0] += count * payloads[0].size();
    }
  }

  void consume(const Stream& from, std::size_t group, int number) const {
    Consumer me = from.group(std::to_string(group)).consumer(std::to_string(number));
    Id last;
    std::vector<std::uint64_t> next_key(writers);
    while (acknowledged[group] < all_entries && !HasFailure()) {
      const Batch batch = me.read({.count = std::size_t{1} << (2 * number), .block = 20ms});
      ASSERT_EQ(batch.missed(), 0U);
      for (const Entry& entry : batch) {
        const auto key = key_of(entry.payload());
        ASSERT_TRUE(key && *key < all_entries) << entry.id() << " is damaged";
        ASSERT_GT(entry.id(), std::exchange(last, entry.id()));
        ASSERT_GE(*key, std::exchange(next_key[*key / per_writer], *key + 1));
        ++seen[group * all_entries + *key];
        ASSERT_TRUE(me.ack(entry.id()));
        ++acknowledged[group];
      }
    }
  }

  template <class Launch>
  void launch_all(Launch launch) {
    for (std::uint64_t writer = 0; writer < writers; ++writer) {
      launch([this, writer](const Stream& handle) { write(handle, writer); });
    }
    for (std::size_t group = 0; group < groups; ++group) {
      for (int number = 0; number < consumers_per_group; ++number) {
        launch([this, group, number](const Stream& handle) { consume(handle, group, number); });
      }
    }
  }

  void expect_each_entry_once() const {
    EXPECT_EQ(std::count(seen.items().begin(), seen.items().end(), 1), groups * all_entries);
    EXPECT_GE(bytes[0] / ring_bytes, 100U) << "laps";
    EXPECT_LE(stream.info().used_bytes, ring_bytes);
    for (const std::string& name : stream.group_names()) {
      EXPECT_EQ(stream.group(name).pending_summary().count, 0U);
      EXPECT_EQ(stream.group(name).lag(), 0U);
    }
  }

  Stream stream = store.stream("ring", {.capacity = ring_bytes});
  SharedArray<std::atomic<std::uint8_t>> seen{groups * all_entries};
  SharedArray<std::atomic<std::uint64_t>> acknowledged{groups};
  SharedArray<std::atomic<std::uint64_t>> bytes{1};
};

TEST_F(ConcurrencyTest, ProcessesLapASmallRingAndEachGroupGetsEachEntryOnce) {
  std::vector<Child> children;
  launch_all([&](auto job) { children.emplace_back([&] { job(attach().stream("ring")); }); });
  for (Child& child : children) ASSERT_TRUE(child.succeeds());
  expect_each_entry_once();
}

TEST_F(ConcurrencyTest, ThreadsShareOneStreamHandle) {
  std::vector<std::jthread> threads;
  launch_all([&](auto job) { threads.emplace_back([this, job] { job(stream); }); });
  threads.clear();
  expect_each_entry_once();
}

TEST_F(ConcurrencyTest, OverrunReadersAndGroupsAccountForEveryEntry) {
  stream.set_policy(Policy::drop_oldest);
  Reader reader = stream.reader();
  Consumer first = stream.group("0").consumer("first");
  Consumer second = stream.group("0").consumer("second");
  const auto account = [this](auto& source, std::size_t counter) {
    Id last;
    while (acknowledged[counter] < all_entries && !HasFailure()) {
      const Batch batch = source.read({.block = 20ms});
      for (const Id id : ids(batch)) ASSERT_GT(id, std::exchange(last, id));
      acknowledged[counter] += keys(batch).size() + batch.missed();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (std::uint64_t writer = 0; writer < writers; ++writer) {
      threads.emplace_back([this, writer] { write(stream, writer); });
    }
    threads.emplace_back([&] { account(first, 0); });
    threads.emplace_back([&] { account(second, 0); });
    account(reader, 1);
  }
  EXPECT_EQ(acknowledged[0], all_entries);
  EXPECT_EQ(acknowledged[1], all_entries);
}

TEST_F(ConcurrencyTest, RacingProcessesAgreeOnOneGroupAndOneConsumerOfEachName) {
  constexpr int names = 200;
  std::vector<Child> children;
  for (int racer = 0; racer < 4; ++racer) {
    children.emplace_back([&] {
      const Group group = attach().stream("new").group("g");
      for (int name = 0; name < names; ++name) {
        acknowledged[0] += group.create_consumer(std::to_string(name)) ? 1U : 0U;
      }
    });
  }
  for (Child& child : children) ASSERT_TRUE(child.succeeds());
  EXPECT_EQ(acknowledged[0], names);
  EXPECT_EQ(store.stream("new").group_names(), std::vector<std::string>{"g"});
  EXPECT_EQ(store.stream("new").group("g").consumer_names().size(), names);
}

TEST_F(ConcurrencyTest, SeekingToNowNeverRepeatsAnEntryAndListingsAreWhole) {
  const Stream busy = store.stream("busy", {.capacity = ring_bytes});
  const Group group = busy.group("g");
  std::jthread worker([&](std::stop_token stop) {
    Consumer me = group.consumer("c");
    Id last;
    while (!stop.stop_requested()) {
      static_cast<void>(busy.try_add({{"k", "v"}}));
      for (const Entry& entry : me.read()) {
        ASSERT_GT(entry.id(), std::exchange(last, entry.id()));
        me.ack(entry.id());
      }
    }
  });
  for (int round = 0; round < 10'000; ++round) {
    group.seek(Start::now());
    for (const PendingEntry& entry : group.pending()) ASSERT_EQ(entry.deliveries, 1U);
  }
}

TEST_F(ConcurrencyTest, ALongBatchCommitsBesideABusyWriter) {
  const Stream busy = store.stream("busy", {.policy = Policy::drop_oldest});
  const Child writer([&] {
    for (;;) busy.add({{"k", "v"}});
  });
  ASSERT_TRUE(eventually([&] { return busy.length() > 0; }));
  const std::vector<Message> batch(100'000, Message::raw("x"));
  for (int round = 0; round < 5; ++round) EXPECT_GE(busy.add_batch(batch).seq, batch.size() - 1);
}

}  // namespace
}  // namespace shmq::test
