// What a handler can ask of its Job, how failures are blamed, and dead letters.
#include <set>
#include <thread>

#include "jobs/backoff.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

class JobTest : public StoreTest {
 protected:
  /// Runs a worker in this thread until its handler has been called `calls` times.
  WorkerStats serve(std::size_t calls, const Worker::JobHandler& handler,
                    const WorkerOptions& options = {}) {
    const std::stop_source stop;
    const auto handle = [&](const Entry& entry, Job& job) {
      if (--calls == 0) stop.request_stop();
      handler(entry, job);
    };
    return Worker(group, handle, options).run(stop.get_token());
  }

  /// Adds entries with these keys, makes dead letters of them, and returns their IDs.
  std::vector<Id> bury(const std::vector<std::uint64_t>& numbers,
                       const WorkerOptions& options = {}) {
    std::vector<Id> added;
    added.reserve(numbers.size());
    for (const std::uint64_t key : numbers) added.push_back(add_keyed(stream, key));
    serve(
        numbers.size(), [](const Entry&, Job& job) { job.reject("no"); }, options);
    return added;
  }

  Stream stream = store.stream("s");
  Group group = stream.group("g");
  DeadLetters letters{group};
};

TEST_F(JobTest, RetryAfterWaitsLongerThanAnyBackoffAndCountsNoDelivery) {
  add_keyed(stream, 0);
  std::vector<std::chrono::system_clock::time_point> times;
  const WorkerStats stats =
      serve(4,
            [&](const Entry& entry, Job& job) {
              EXPECT_EQ(entry.deliveries(), 1U);
              times.push_back(std::chrono::system_clock::now());
              if (times.size() < 4) job.retry_after(60ms);
            },
            {.max_deliveries = 2, .retry_delay = 1ms, .max_retry_delay = 1ms});
  EXPECT_EQ(stats.postponed, 3U);
  EXPECT_EQ(stats.acknowledged, 1U);
  for (std::size_t call = 1; call < times.size(); ++call)
    EXPECT_GE(times[call] - times[call - 1], 60ms);
}

TEST_F(JobTest, AKeptEntryOutlivesItsHandlerAndItsRoom) {
  stream.set_capacity(limits::min_capacity);
  stream.set_policy(Policy::drop_oldest);
  add_keyed(stream, 7);
  std::shared_ptr<const KeptEntry> kept;
  serve(1, [&](const Entry&, Job& job) { kept = job.keep_entry(); });
  for (int count = 0; count < 2000; ++count) add_keyed(stream, 8);
  EXPECT_EQ(key_of(kept->entry.payload()), 7U);
}

TEST_F(JobTest, RejectMakesADeadLetterAtOnceEvenIfTheHandlerThenThrows) {
  const Id id = add_keyed(stream, 7);
  EXPECT_EQ(serve(1,
                  [](const Entry&, Job& job) {
                    job.reject("no such account");
                    throw std::runtime_error("later");
                  })
                .dead_lettered,
            1U);
  const Batch batch = letters.list();
  ASSERT_EQ(keys(batch), run_of(7, 1));
  EXPECT_EQ(batch[0]["dead.id"], to_string(id));
  EXPECT_EQ(batch[0]["dead.error"], "no such account");
  EXPECT_EQ(batch[0]["dead.deliveries"], "1");
}

TEST_F(JobTest, ARejectedEntryIsNotHandledAgainWhileItsLetterHasNoRoom) {
  const Stream full = store.stream("s:g:dead", {16 * kib, Policy::keep_all});
  fill(full);
  add_keyed(stream, 0, 2000);
  const std::stop_source stop;
  int calls = 0;
  const auto note = [&](const WorkerEvent& event) {
    if (event.kind == WorkerEvent::Kind::stuck) full.trim_to_length(0);
    if (event.kind == WorkerEvent::Kind::dead_lettered) stop.request_stop();
  };
  const auto reject = [&](const Entry&, Job& job) { ++calls, job.reject("no"); };
  EXPECT_EQ(Worker(group, reject, {.on_event = note}).run(stop.get_token()).stuck, 1U);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(briefly(letters.list())[0]["dead.error"], "no");
}

TEST_F(JobTest, ExtendingALeaseRestartsItUntilTheEntryHasGone) {
  const Id id = add_keyed(stream, 0);
  serve(1, [&](const Entry&, Job& job) {
    std::this_thread::sleep_for(5ms);
    const Time before = group.pending().at(0).delivered_at;
    EXPECT_TRUE(job.extend_lease());
    EXPECT_GT(group.pending().at(0).delivered_at, before);
    group.consumer("other").claim(std::array{id});
    EXPECT_FALSE(job.extend_lease());
  });
}

TEST_F(JobTest, ASuccessAfterTheLeaseTakesBackTheDeadLetter) {
  add_keyed(stream, 0);
  const WorkerOptions options{.max_deliveries = 1, .lease = 5ms};
  const auto slow = [&](const Entry&, Job&) {
    const std::stop_source stop;
    WorkerOptions rival = options;
    rival.on_event = [&](const WorkerEvent&) { stop.request_stop(); };
    EXPECT_EQ(Worker(
                  group, [](const Entry&) {}, rival)
                  .run(stop.get_token())
                  .dead_lettered,
              1U);
  };
  EXPECT_EQ(serve(1, slow, options).acknowledged, 1U);
  EXPECT_TRUE(letters.list().empty());
}

TEST_F(JobTest, AFailureWhileTheWorkerStopsIsNoFailure) {
  add_keyed(stream, 0);
  const auto give_up = [](const Entry&, Job& job) {
    if (job.stop_token().stop_requested()) throw std::runtime_error("interrupted");
  };
  const WorkerOptions options{.max_deliveries = 1, .retry_delay = 1h, .max_retry_delay = 1h};
  for (int restart = 0; restart < 3; ++restart) EXPECT_EQ(serve(1, give_up, options).postponed, 1U);
  EXPECT_EQ(group.pending().at(0).deliveries, 0U);
  EXPECT_TRUE(letters.list().empty());
}

TEST_F(JobTest, TheFirstTakeoverIsImmediateAndLaterOnesBackOff) {
  for (const std::string name : {"", "restarted"}) {
    const Id poison = add_keyed(stream, 0);
    const WorkerOptions options{.name = name, .retry_delay = 1h, .max_retry_delay = 1h};
    for (int crash = 0; crash < 2; ++crash) {
      Child crashing([&] {
        serve(
            1, [](const Entry&, Job&) { stop_here(); }, options);
      });
      crashing.await_pause();
    }
    add_keyed(stream, 1);
    serve(
        1, [](const Entry& entry, Job&) { EXPECT_EQ(key_of(entry.payload()), 1U); }, options);
    EXPECT_EQ(group.pending().at(0).deliveries, 2U);
    group.ack(poison);
  }
}

TEST(Backoff, TheDefaultsTryForTenMinutesAndSpreadEntriesOut) {
  const WorkerOptions options;
  std::set<std::uint64_t> totals;
  for (std::uint64_t entry = 0; entry < 1000; ++entry) {
    std::uint64_t total = 0;
    for (std::uint32_t deliveries = 1; deliveries < options.max_deliveries; ++deliveries) {
      const std::uint64_t delay = jobs::backoff_ms(options, deliveries, entry);
      ASSERT_GE(delay, 250U);
      ASSERT_LE(delay, 60'000U);
      total += delay;
    }
    totals.insert(total);
  }
  EXPECT_GE(*totals.begin(), 600'000U);
  EXPECT_GT(totals.size(), 900U);
}

TEST_F(JobTest, SeveralGroupsAreServedByPriority) {
  const Stream urgent = store.stream("urgent");
  for (const std::uint64_t key : {10U, 11U, 12U}) add_keyed(stream, key);
  add_keyed(urgent, 0);
  const std::stop_source stop;
  std::vector<std::uint64_t> order;
  std::jthread late;
  const auto handle = [&](const Entry& entry) {
    order.push_back(key_of(entry.payload()).value());
    if (order.back() == 10) add_keyed(urgent, 1);
    if (order.back() == 12)
      late = std::jthread([&] { std::this_thread::sleep_for(5ms), add_keyed(stream, 13); });
    if (order.back() == 13) stop.request_stop();
  };
  Worker({urgent.group("g"), group}, handle).run(stop.get_token());
  EXPECT_EQ(order, (std::vector<std::uint64_t>{0, 10, 1, 11, 12, 13}));
}

TEST_F(JobTest, GroupsThatCannotBeServedTogetherAreRefused) {
  const auto refuses = [](const std::vector<Group>& served, const WorkerOptions& options,
                          const std::string& word) {
    return fails_with(Errc::invalid_argument,
                      [&] {
                        Worker(
                            served, [](const Entry&, Job&) {}, options);
                      },
                      {word});
  };
  const Group foreign = Store::open((scratch.path() / "other").native()).stream("t").group("g");
  EXPECT_TRUE(refuses({}, {}, "needs a group"));
  EXPECT_TRUE(refuses({group, stream.group("g")}, {}, "twice"));
  EXPECT_TRUE(refuses({group, foreign}, {}, "one store"));
  EXPECT_TRUE(refuses({group, store.stream("s:g:dead").group("g")}, {}, "delivered again"));
  EXPECT_TRUE(refuses({group}, {.order_by = ""}, "order_by"));
}

TEST_F(JobTest, ARetriedLetterGoesToItsGroupAloneWithItsOwnId) {
  const Group bystander = stream.group("other");
  const std::vector<Id> dead = bury({0, 1, 2});
  EXPECT_EQ(letters.retry(std::array{dead[1], Id{1, 1}}), 1U);
  EXPECT_EQ(letters.retry(std::array{dead[1]}), 0U);
  EXPECT_EQ(keys(letters.list()), (std::vector<std::uint64_t>{0, 2}));
  serve(1, [&](const Entry& entry, Job& job) {
    EXPECT_EQ(entry.id(), dead[1]);
    EXPECT_EQ(entry.deliveries(), 1U);
    EXPECT_EQ(std::vector<Field>(entry.begin(), entry.end()).size(), 1U);
    EXPECT_EQ(key_of(entry.payload()), 1U);
    job.reject("again");
  });
  EXPECT_EQ(briefly(letters.list()).back()["dead.id"], to_string(dead[1]));
  EXPECT_EQ(stream.length(), 3U);
  EXPECT_EQ(bystander.lag(), 3U);
}

TEST_F(JobTest, ARunningWorkerGetsLettersThatAreRetriedAfterTheirEntriesHaveGone) {
  bury({0, 1});
  stream.trim_to_length(0);
  Child worker([&] {
    std::vector<std::uint64_t> got;
    serve(2, [&](const Entry& entry, Job&) { got.push_back(key_of(entry.payload()).value()); });
    EXPECT_EQ(got, run_of(0, 2));
  });
  worker.await_sleep();
  EXPECT_EQ(letters.retry(), 2U);
  EXPECT_TRUE(worker.succeeds());
}

TEST_F(JobTest, DeletingTheStreamForRetriesEndsNoWorker) {
  bury({0});
  letters.retry();
  add_keyed(stream, 1);
  EXPECT_EQ(serve(3,
                  [&](const Entry& entry, Job&) {
                    if (key_of(entry.payload()) == 1U)
                      store.destroy_stream(companion_name(store, "s", ":retry:g")),
                          add_keyed(stream, 2);
                  })
                .acknowledged,
            3U);
}

TEST_F(JobTest, RetriedLettersAreCountedFollowARenameAndComeRawAgain) {
  letters.retry(std::array{bury({0, 1}).front()});
  store.rename("s", "t");
  group = store.stream("t").group("g");
  EXPECT_EQ(DeadLetters(group, "s:g:dead").retry(), 1U);
  EXPECT_EQ(Observer::open(path.native()).key("t").value().groups.at(0).retried_letters, 2U);
  EXPECT_EQ(serve(2, [](const Entry& entry, Job&) { EXPECT_TRUE(entry.is_raw()); }).acknowledged,
            2U);
  EXPECT_EQ(Observer::open(path.native()).key("t").value().groups.at(0).retried_letters, 0U);
}

TEST_F(JobTest, RetriedLettersGoWithTheirGroupOrStream) {
  const std::vector<std::function<void()>> ends{[&] { stream.destroy_group("g"); },
                                                [&] { stream.destroy(); }};
  for (const auto& end : ends) {
    group = stream.group("g", Start::now());
    bury({0});
    EXPECT_EQ(DeadLetters(group).retry(), 1U);
    const std::string retries = companion_name(store, "s", ":retry:g");
    EXPECT_TRUE(store.find_stream(retries));
    end();
    EXPECT_FALSE(store.find_stream(retries));
  }
}

TEST_F(JobTest, GroupsThatShareADeadLetterStreamSeeOnlyTheirOwn) {
  const WorkerOptions shared{.dead_letter_stream = "dead"};
  const DeadLetters ours(group, "dead");
  bury(run_of(0, 1500), shared);
  group = stream.group("h", Start::now());
  const DeadLetters theirs(group, "dead");
  const std::vector<Id> last = bury({5000, 5001}, shared);
  EXPECT_EQ(keys(theirs.list({.count = 1})), run_of(5000, 1));
  EXPECT_EQ(ours.drop(last), 0U);
  EXPECT_EQ(ours.drop(), 1500U);
  EXPECT_EQ(keys(theirs.list()), run_of(5000, 2));
}

}  // namespace
}  // namespace shmq::test
