// Blocking. A sleeper's tick would hide a lost wake-up, so a test that is about the wake-up itself
// has the waker look at the sleeper's doorbell, and not at a clock.
#include <algorithm>
#include <atomic>
#include <thread>

#include "format/store_file.hpp"
#include "os/directory.hpp"
#include "os/mapping.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

using Clock = std::chrono::steady_clock;

class WaitTest : public StoreTest {
 protected:
  /// How many sleepers have been rung and have not yet run.
  [[nodiscard]] std::ptrdiff_t rung() const {
    const os::Directory directory(path, os::access_for({}));
    const os::Mapping mapping(directory.open("store").value(), 0, sizeof(format::StoreFile));
    const auto& file = *reinterpret_cast<format::StoreFile*>(mapping.data());
    return std::ranges::count_if(
        std::span(file.doorbells, file.doorbell_limit.load(format::seq_cst)),
        [](const format::Doorbell& bell) {
          return bell.owner.load(format::seq_cst) != 0 &&
                 (bell.word.load(format::seq_cst) & format::rung) != 0;
        });
  }

  /// Stops a child in its sleep, so that its doorbell keeps the mark of a ring.
  void freeze(const Child& sleeper) const {
    sleeper.await_sleep();
    sleeper.pause();
    ASSERT_EQ(rung(), 0);
  }

  void expect_woken_by(const std::function<void()>& sleep, const std::function<void()>& wake) {
    Child sleeper(sleep);
    freeze(sleeper);
    wake();
    EXPECT_EQ(rung(), 1);
    sleeper.resume();
    EXPECT_TRUE(sleeper.succeeds());
  }

  Stream stream = store.stream("s", {.capacity = 64 * kib});
  Group group = stream.group("g");
  Consumer consumer = group.consumer("c");
  Reader reader = stream.reader();
  const ReadOptions blocking{.block = forever, .spin = 0s};
};

TEST_F(WaitTest, TheNewestHookIsAskedInTimeAndCanEndAWait) {
  struct Hook final : WaitHook {
    Duration while_waiting() noexcept override { return ++calls == 5 ? -1ns : 1ms; }
    int calls = 0;
  };
  Hook outer;
  for (const Duration spin : {Duration::zero(), forever}) {
    Hook inner;
    try {
      reader.read({.block = patience, .spin = spin});
      ADD_FAILURE() << "the wait ran out";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), std::errc::interrupted);
    }
    EXPECT_EQ(inner.calls, 5);
  }
  EXPECT_EQ(outer.calls, 0);
}

TEST_F(WaitTest, AnAddWakesAReader) {
  expect_woken_by([&] { EXPECT_EQ(keys(reader.read(blocking)), run_of(0, 1)); },
                  [&] { add_keyed(stream, 0); });
}

TEST_F(WaitTest, AnAddThatOpensASegmentWakesAConsumer) {
  expect_woken_by([&] { EXPECT_EQ(keys(consumer.read(blocking)), run_of(0, 1)); },
                  [&] { add_keyed(stream, 0, 20 * kib); });
}

TEST_F(WaitTest, DestroyingAGroupOrAStreamWakesItsSleepers) {
  expect_woken_by(
      [&] { EXPECT_TRUE(fails_with(Errc::no_such_group, [&] { consumer.read(blocking); })); },
      [&] { stream.destroy_group("g"); });
  expect_woken_by(
      [&] { EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { reader.read(blocking); })); },
      [&] { stream.destroy(); });
}

TEST_F(WaitTest, AFirstGroupThatWantsNoHistoryWakesAWriter) {
  stream.destroy_group("g");
  fill(stream);
  expect_woken_by([&] { add_keyed(stream, 0, 64, {.block = forever}); },
                  [&] { stream.group("g", Start::now()); });
}

TEST_F(WaitTest, EachWayOfMakingRoomWakesAWriter) {
  const std::vector<std::function<void()>> ways{
      [&] { consumer.ack(consumer.read({.count = all})); },
      [&] { consumer.read_no_ack({.count = all}); },
      [&] { stream.trim_to_length(0); },
      [&] { group.seek(Start::now()); },
      [&] {
        consumer.read({.count = all});
        group.delete_consumer("c");
      },
      [&] { stream.set_capacity(128 * kib); },
      [&] { stream.set_policy(Policy::drop_oldest); }};
  for (const auto& make_room : ways) {
    fill(stream);
    expect_woken_by([&] { add_keyed(stream, 0, 64, {.block = forever}); }, make_room);
  }
}

TEST_F(WaitTest, AStoppedConsumerDoesNotSwallowTheWakeUp) {
  Child stopped([&] { group.consumer("stopped").read(blocking); });
  freeze(stopped);
  Child next([&] { EXPECT_EQ(group.consumer("next").read(blocking).size(), 1U); });
  freeze(next);
  add_keyed(stream, 0);
  EXPECT_EQ(rung(), 2);
  next.resume();
  EXPECT_TRUE(next.succeeds());
}

TEST_F(WaitTest, ABatchReachesEverySleepingConsumer) {
  std::vector<Child> sleepers;
  sleepers.reserve(40);
  for (int number = 0; number < 40; ++number) {
    sleepers.emplace_back([&] {
      const ReadOptions one{.count = 1, .block = forever};
      EXPECT_EQ(group.consumer(std::to_string(number)).read(one).size(), 1U);
    });
  }
  for (const Child& sleeper : sleepers) sleeper.await_sleep();
  stream.add_batch(std::vector<Message>(40, Message::raw("x")));
  for (Child& sleeper : sleepers) EXPECT_TRUE(sleeper.succeeds());
  EXPECT_EQ(group.pending_summary().consumers.size(), 40U);
}

TEST_F(WaitTest, AWaitLastsItsTimeWhetherItSpinsOrSleeps) {
  for (const Duration spin : {Duration::zero(), default_spin, forever}) {
    const auto start = Clock::now();
    EXPECT_TRUE(reader.read({.block = 30ms, .spin = spin}).empty());
    EXPECT_TRUE(consumer.read({.block = 30ms, .spin = spin}).empty());
    EXPECT_GE(Clock::now() - start, 60ms);
  }
  fill(stream);
  const auto start = Clock::now();
  EXPECT_EQ(stream.try_add(Message::raw(make_payload(0, 64)), {.block = 30ms}).error, Errc::full);
  EXPECT_GE(Clock::now() - start, 30ms);
}

TEST_F(WaitTest, AStopTokenEndsEveryKindOfWait) {
  const Stream full = store.stream("full", {.capacity = 64 * kib});
  fill(full);
  Selector selector;
  Reader watched = stream.reader();
  selector.add(watched);
  for (const Duration spin : {Duration::zero(), forever}) {
    std::vector<std::jthread> threads;
    threads.emplace_back([&](std::stop_token stop) {
      EXPECT_TRUE(reader.read({.block = forever, .stop = stop, .spin = spin}).empty());
    });
    threads.emplace_back([&](std::stop_token stop) {
      EXPECT_TRUE(consumer.read({.block = forever, .stop = stop, .spin = spin}).empty());
    });
    threads.emplace_back([&](std::stop_token stop) {
      EXPECT_TRUE(selector.wait({.block = forever, .stop = stop, .spin = spin}).empty());
    });
    threads.emplace_back([&](std::stop_token stop) {
      EXPECT_EQ(full.try_reserve(64, {.block = forever, .stop = stop}).error, Errc::full);
    });
    std::this_thread::sleep_for(20ms);
  }
}

TEST_F(WaitTest, ASelectorWaitsOnHundredsOfStreams) {
  Selector selector;
  std::vector<Reader> readers;
  for (std::size_t number = 0; number < 300; ++number) {
    readers.push_back(store.stream(std::to_string(number)).reader());
    ASSERT_EQ(selector.add(readers.back()), number);
  }
  selector.add(consumer);
  const auto ready = [&](Duration block) {
    const auto members = selector.wait({.block = block, .spin = 0s});
    return std::vector(members.begin(), members.end());
  };
  EXPECT_TRUE(ready(1ms).empty());
  expect_woken_by([&] { EXPECT_EQ(ready(forever), std::vector<std::size_t>{299}); },
                  [&] { add_keyed(store.stream("299"), 7); });
  EXPECT_EQ(keys(readers[299].read()), run_of(7, 1));
  expect_woken_by([&] { EXPECT_EQ(ready(forever), std::vector<std::size_t>{300}); },
                  [&] { add_keyed(stream, 8); });
  store.destroy_stream("5");
  EXPECT_EQ(ready(0s), (std::vector<std::size_t>{5, 300}));

  Reader foreign = Store::open((scratch.path() / "other").native()).stream("s").reader();
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { selector.add(foreign); }));
}

}  // namespace
}  // namespace shmq::test
