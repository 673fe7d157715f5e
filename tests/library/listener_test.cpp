#include <sys/resource.h>

#include <array>
#include <atomic>
#include <thread>

#include <shmq/listener.hpp>

#include "support/support.hpp"

// Boost.Lockfree's queue reads a node that may just have been reused, and then discards what it
// read.
extern "C" const char* suppressions() __asm__("__tsan_default_suppressions");
const char* suppressions() { return "race:boost/lockfree/\nrace:boost::lockfree::"; }

namespace shmq::test {
namespace {

using Counter = std::atomic<std::uint64_t>;
using ListenerTest = StoreTest;

bool reaches(const Counter& counter, std::uint64_t value) {
  return eventually([&] { return counter == value; });
}

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST_F(ListenerTest, KeepsTheOrderOfEachChannelAndStream) {
  constexpr std::uint64_t each = 3000;
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  std::array<std::uint64_t, 11> next{};  // Not atomic: one callback at a time touches each.
  const auto expect_next = [&](std::size_t source, std::span<const std::byte> payload) {
    EXPECT_EQ(key_of(payload), next.at(source)++);
  };
  Listener listener(store, {.threads = 4});
  listener.on_pattern("c?", [&](const Publication& message) {
    expect_next(std::size_t(message.channel[1] - '0'), std::as_bytes(std::span(message.payload)));
  });
  listener.on_channel("c0", [&](const Publication& message) {
    expect_next(8, std::as_bytes(std::span(message.payload)));
  });
  listener.on_stream(stream.reader(), [&](const Entry& one) { expect_next(9, one.payload()); });
  listener.on_stream(group.consumer("c"),
                     [&](const Entry& one) { expect_next(10, one.payload()); });

  for (std::uint64_t key = 0; key < each; ++key) {
    for (char digit = '0'; digit < '8'; ++digit) {
      store.publish(std::string{'c', digit}, make_payload(key, 32));
    }
    add_keyed(stream, key);
    if (key % 100 == 0) std::this_thread::sleep_for(1ms);  // So that the threads also fall idle.
  }
  ASSERT_TRUE(eventually([&] { return listener.counts().handled == each * next.size(); }));
  listener.stop();
  for (const std::uint64_t count : next) EXPECT_EQ(count, each);
  EXPECT_EQ(group.pending_summary().count, 0U);
}

TEST_F(ListenerTest, RunsThePatternsChannelsInParallel) {
  Counter inside{0};
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe_pattern("*");
  for (const char* channel : {"a", "b", "c"}) store.publish(channel, "");
  Listener listener(store, {.threads = 3});
  listener.on_messages(std::move(subscriber), [&](const Publication& /*message*/) {
    ++inside;
    EXPECT_TRUE(reaches(inside, 3));
  });
  EXPECT_TRUE(reaches(inside, 3));
}

TEST_F(ListenerTest, AStuckCallbackOverrunsOnlyItself) {
  Counter released{0};
  Counter busy{0};
  Counter quiet{0};
  Listener listener(store,
                    {.threads = 2,
                     .subscriber = {.capacity = 16 * kib},
                     .on_missed = [&](Registration, std::uint64_t count) { busy += count; }});
  listener.on_channel("busy", [&](const Publication&) { busy += reaches(released, 1) ? 1 : 0; });
  listener.on_channel("quiet", [&](const Publication&) { ++quiet; });
  store.publish("quiet", "");
  for (int message = 0; message < 5000; ++message) store.publish("busy", "x");
  store.publish("quiet", "");
  EXPECT_TRUE(reaches(quiet, 2));
  released = 1;
  EXPECT_TRUE(reaches(busy, 5000));
  EXPECT_GT(listener.counts().missed, 4000U);
}

TEST_F(ListenerTest, ReportsWhatIsThrownAndGoesOn) {
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  for (std::uint64_t key = 0; key < 4; ++key) add_keyed(stream, key);
  EXPECT_EQ(group.consumer("c").read({.count = 1}).size(), 1U);  // As if by an earlier run.

  Counter thrown{0};
  Counter deleted{0};
  const auto note = [&](Registration /*source*/, const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (int) {
      ++thrown;
      throw;
    } catch (const Error& ours) {
      deleted += ours.code() == Errc::stream_deleted ? 1 : 0;
    }
  };
  Listener listener(store, {.on_error = note});
  listener.on_channel("a", [](const Publication& message) {
    if (message.payload == "bad") throw 1;
  });
  const Registration entries = listener.on_stream(group.consumer("c"), [](const Entry& entry) {
    if (key_of(entry.payload()) == 2U) throw 2;
  });
  store.publish("a", "bad");
  store.publish("a", "good");
  EXPECT_TRUE(reaches(thrown, 2));
  EXPECT_TRUE(eventually([&] { return listener.counts().handled == 4; }));
  EXPECT_TRUE(eventually([&] { return group.pending_summary().count == 1; }));

  stream.destroy();
  EXPECT_TRUE(reaches(deleted, 1));
  store.publish("a", "good");
  EXPECT_TRUE(eventually([&] { return listener.counts().handled == 5; }));
  EXPECT_FALSE(listener.remove(entries));
}

TEST_F(ListenerTest, CallbacksMayRegisterRemoveAndStop) {
  Listener listener(store, {.threads = 2});
  std::atomic<Registration> first{};
  first = listener.on_channel("a", [&](const Publication&) {
    listener.on_channel("b", [&](const Publication&) { listener.stop(); });
    listener.remove(first);
  });
  const Registration idle = listener.on_channel("c", [](const Publication&) {});
  store.publish("a", "");
  EXPECT_TRUE(listener.remove(idle));
  EXPECT_TRUE(eventually([&] { return store.channels() == std::vector<std::string>{"b"}; }));
  store.publish("b", "");
  EXPECT_TRUE(eventually([&] { return listener.counts().handled == 2; }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] { listener.on_channel("d", [](const Publication&) {}); },
                         {"stopped"}));
  listener.stop();
  EXPECT_TRUE(store.channels().empty());
}

TEST_F(ListenerTest, StoppingFinishesWhatWasTakenAndLeavesTheRest) {
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  for (std::uint64_t key = 0; key < 100; ++key) add_keyed(stream, key);
  Listener listener(store, {.count = 10});
  listener.on_stream(group.consumer("c"), [&](const Entry&) { listener.stop(); });
  EXPECT_TRUE(eventually([&] { return listener.counts().handled > 0; }));
  listener.stop();
  EXPECT_EQ(listener.counts().handled, 10U);
  EXPECT_EQ(group.pending_summary().count, 0U);
  EXPECT_EQ(group.lag(), 90U);
}

TEST_F(ListenerTest, HasOnlyTheThreadsAskedForAndTheySleep) {
  std::thread([] {}).join();  // A sanitizer starts one of its own with the first.
  Listener listener(store, {.threads = 3});
  listener.on_channel("a", [](const Publication&) {});
  const std::ptrdiff_t running = thread_count();
  std::this_thread::sleep_for(50ms);
  rusage before{};
  rusage after{};
  ::getrusage(RUSAGE_SELF, &before);
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(300ms);
  ::getrusage(RUSAGE_SELF, &after);
  EXPECT_LT(after.ru_nvcsw - before.ru_nvcsw, 25);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 20);
  listener.stop();
  EXPECT_TRUE(eventually([&] { return thread_count() <= running - 4; }));
}

TEST_F(ListenerTest, RefusesBadArguments) {
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { Listener(store, {.threads = 0}); }));
  Listener listener(store, {});
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { listener.on_channel("a", {}); }));
  listener.on_channel("a", [](const Publication&) {});
  const Stream foreign = Store::open((scratch.path() / "other").native()).stream("s");
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] { listener.on_stream(foreign.reader(), [](const Entry&) {}); }));
}

TEST_F(ListenerTest, ReportsAStartThatHasGoneAndHandlesTheRest) {
  const Stream stream = store.stream("s");
  for (std::uint64_t key = 0; key < 10; ++key) add_keyed(stream, key);
  stream.trim_to_length(3);
  Listener listener(store, {});
  listener.on_stream(stream.reader(), [](const Entry&) {});
  listener.on_stream(stream.group("g").consumer("c"), [](const Entry&) {});
  EXPECT_TRUE(eventually([&] { return listener.counts().handled == 6; }));
  EXPECT_EQ(listener.counts().missed, 14U);
}

}  // namespace
}  // namespace shmq::test
