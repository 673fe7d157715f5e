// Workers that keep the order of each key.
#include <atomic>
#include <random>
#include <thread>

#include "support/support.hpp"

namespace shmq::test {
namespace {

using Texts = std::vector<std::string>;

class OrderTest : public StoreTest {
 protected:
  /// Each name is a key's letter and a number.
  void add(const Texts& names) const {
    for (const std::string& name : names) stream.add({{"key", name.substr(0, 1)}, {"name", name}});
  }

  /// Runs a worker until its handler has been called `calls` times, and returns the names that it
  /// got.
  Texts serve(
      std::size_t calls, const Worker::JobHandler& handler = [](const Entry&, Job&) {}) const {
    const std::stop_source stop;
    Texts got;
    const auto handle = [&](const Entry& entry, Job& job) {
      got.emplace_back(entry["name"]);
      handler(entry, job);
      if (got.size() == calls) stop.request_stop();
    };
    Worker(group, handle, options).run(stop.get_token());
    return got;
  }

  /// A worker that has stopped itself in the handler of the next entry.
  [[nodiscard]] Child holder() const {
    Child child([&] { serve(1, [](const Entry&, Job&) { stop_here(); }); });
    child.await_pause();
    return child;
  }

  Stream stream = store.stream("s");
  Group group = stream.group("g");
  WorkerOptions options{.retry_delay = 30ms, .order_by = "key"};
};

TEST_F(OrderTest, OtherKeysGoOnWhileOneIsHeldAndItsOrderSurvivesTheHoldersDeath) {
  add({"a1", "a2", "b1", "a3", "b2"});
  stream.add({{"name", "keyless"}});
  Child held = holder();
  EXPECT_EQ(serve(3), (Texts{"b1", "b2", "keyless"}));
  held.kill();
  const auto first_deliveries = [](const Entry& entry, Job&) {
    EXPECT_EQ(entry.deliveries(), entry["name"] == "a1" ? 2U : 1U);
  };
  EXPECT_EQ(serve(3, first_deliveries), (Texts{"a1", "a2", "a3"}));
}

TEST_F(OrderTest, LaterEntriesWaitForARetryAndFollowADeadLetter) {
  add({"a1", "a2", "a3"});
  const auto handle = [](const Entry& entry, Job& job) {
    if (entry["name"] == "a1" && entry.deliveries() < 3) throw std::runtime_error("not yet");
    if (entry["name"] == "a2") job.reject("never");
  };
  EXPECT_EQ(serve(5, handle), (Texts{"a1", "a1", "a1", "a2", "a3"}));
}

TEST_F(OrderTest, AKeyGoesOnOnceItsHeadIsAcknowledgedOrRemovedFromOutside) {
  add({"a1", "a2", "a3", "b1"});
  const Child held = holder();
  EXPECT_EQ(serve(1), Texts{"b1"});
  const std::vector<Id> all_ids = ids(stream.range());
  stream.remove(std::array{all_ids[1]});
  group.ack(all_ids[0]);
  EXPECT_EQ(serve(1), Texts{"a3"});
}

TEST_F(OrderTest, ARetriedLetterWaitsForTheEntryOfItsKeyThatIsInAHandler) {
  add({"a1"});
  serve(1, [](const Entry&, Job& job) { job.reject("no"); });
  add({"a2", "a3", "b1"});
  Child held = holder();
  DeadLetters(group).retry();
  EXPECT_EQ(serve(1), Texts{"b1"});
  held.resume();
  EXPECT_TRUE(held.succeeds());
  EXPECT_EQ(serve(2), (Texts{"a1", "a3"}));
}

TEST_F(OrderTest, ParkedEntriesSurviveASnapshotAndReachWorkersThatKeepNoOrder) {
  add({"a1", "a2", "a3", "b1"});
  serve(2, [](const Entry& entry, Job& job) {
    if (entry["name"] == "a1") job.retry_after(1h);
  });
  const std::string copy = (scratch.path() / "copy").native();
  save_snapshot(path.native(), scratch.path() / "file");
  load_snapshot(copy, scratch.path() / "file");
  stream = Store::open(copy).stream("s");
  group = stream.group("g");
  add({"b2"});
  EXPECT_EQ(serve(1), Texts{"b2"});
  options.order_by.reset();
  EXPECT_EQ(serve(2), (Texts{"a2", "a3"}));
}

TEST_F(OrderTest, WorkersThatFailAndAreKilledKeepEachKeysOrder) {
  constexpr std::size_t key_count = 8;
  constexpr std::uint64_t total = 30'000;
  struct Key {
    std::atomic<std::uint64_t> done;  // The number of the last entry that has succeeded.
    std::atomic<pid_t> holder;
  };
  const SharedArray<Key> state(key_count);
  const SharedArray<std::atomic<int>> faults(1);
  options = {.max_deliveries = 1000, .retry_delay = 0ms, .order_by = "key"};
  const auto handle = [&](const Entry& entry) {
    Key& key = state[std::stoul(std::string(entry["key"]))];
    const std::uint64_t number = std::stoul(std::string(entry["number"]));
    const pid_t other = key.holder.exchange(::getpid());
    // A killed worker's entry comes again, and nothing else of its key may have come between.
    const bool is_repeat = entry.deliveries() > 1;
    if ((other != 0 && !is_repeat) ||
        (key.done + 1 != number && !(is_repeat && key.done == number)))
      ++faults[0];
    if (number % 50 == 0) std::this_thread::yield();
    const bool fails = number % 97 == 0 && !is_repeat;
    if (!fails) key.done = number;
    key.holder = 0;
    if (fails) throw std::runtime_error("once");
  };
  std::array<std::optional<Child>, 4> workers;
  const auto start = [&](std::optional<Child>& worker) {
    worker.emplace([&] { Worker(group, handle, options).run(); });
  };
  std::ranges::for_each(workers, start);

  std::minstd_rand random;
  std::array<std::uint64_t, key_count> numbers{};
  for (std::uint64_t added = 0; added < total; ++added) {
    const std::size_t key = random() % 3 == 0 ? 0 : random() % key_count;
    stream.add({{"key", std::to_string(key)}, {"number", std::to_string(++numbers.at(key))}});
    if (added % 200 == 0) start(workers.at(random() % workers.size()));
  }
  EXPECT_TRUE(eventually([&] { return group.lag() == 0 && group.pending_summary().count == 0; }));
  EXPECT_EQ(faults[0], 0);
  for (std::size_t key = 0; key < key_count; ++key) EXPECT_EQ(state[key].done, numbers.at(key));
}

}  // namespace
}  // namespace shmq::test
