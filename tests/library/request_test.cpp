// Request and reply.
#include <poll.h>

#include <map>
#include <thread>

#include "support/support.hpp"

namespace shmq::test {
namespace {

class RequestTest : public StoreTest {
 protected:
  /// Replies with the field "n", or with a raw request's own bytes. It ignores the value "quiet".
  [[nodiscard]] Child echo() const {
    return Child([&] {
      Worker(group, [](const Entry& entry, Job& job) {
        const std::optional<std::string_view> value = entry.find("n");
        if (!value) job.reply(Message::raw(entry.payload()));
        if (value && value != "quiet")
          job.reply({{"echo", *value}}), job.reply({{"echo", "again"}});
      }).run();
    });
  }
  [[nodiscard]] std::ptrdiff_t files() const {
    return std::distance(std::filesystem::directory_iterator(path), {});
  }

  Stream stream = store.stream("s");
  Group group = stream.group("g");
};

TEST_F(RequestTest, EachThreadGetsItsOwnRepliesAndNoRequestMakesAFile) {
  const Child worker = echo();
  const auto ask = [&](const std::string& name) {
    for (int round = 0; round < 2000; ++round) {
      const std::string value = name + std::to_string(round);
      ASSERT_EQ(store.stream("s").request({{"n", value}}, {.timeout = patience}).value()["echo"],
                value);
    }
  };
  ask("a");
  const std::ptrdiff_t for_one = files();
  ask("b");
  EXPECT_EQ(files(), for_one);
  const std::array threads{std::jthread(ask, "c"), std::jthread(ask, "d"), std::jthread(ask, "e")};
}

TEST_F(RequestTest, AResponseOwnsItsBytesAndOutlivesItsStore) {
  const Child worker = echo();
  const Response response = attach()
                                .stream("s")
                                .request(Message::raw(make_payload(3, mib)), {.timeout = patience})
                                .value();
  EXPECT_TRUE(response.is_raw());
  EXPECT_EQ(key_of(response.payload()), 3U);
  EXPECT_EQ(store.channels(), std::vector<std::string>());
}

TEST_F(RequestTest, ARawRequestIsRawAndAlignedForItsHandlerAlsoAsARetriedLetter) {
  Requester requester = stream.requester();
  requester.send(Message::raw(make_payload(7, 100)), patience);
  for (const bool rejects : {true, false}) {
    const std::stop_source stop;
    const auto handle = [&](const Entry& entry, Job& job) {
      stop.request_stop();
      EXPECT_TRUE(entry.is_raw());
      EXPECT_EQ(key_of(entry.payload()), 7U);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(entry.payload().data()) % 8, 0U);
      if (rejects) return job.reject("not yet");
      job.reply({{"n", "at last"}});
    };
    Worker(group, handle).run(stop.get_token());
    DeadLetters(group).retry();
  }
  EXPECT_EQ(requester.receive().value().response.value()["n"], "at last");
}

TEST_F(RequestTest, ARequestThatHasTimedOutIsNeverStarted) {
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(stream.request({{"n", "late"}}, {.timeout = 20ms}));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  stream.add({{"n", "plain"}});
  const std::stop_source stop;
  const auto handle = [&](const Entry& entry, Job& job) {
    EXPECT_EQ(entry["n"], "plain");
    EXPECT_FALSE(job.reply({{"to", "nobody"}}));
    stop.request_stop();
  };
  EXPECT_EQ(Worker(group, handle).run(stop.get_token()).expired, 1U);
  EXPECT_EQ(group.pending_summary().count, 0U);
}

TEST_F(RequestTest, AnEventLoopHasManyInFlightAndHearsOfTimeouts) {
  const Child worker = echo();
  Requester requester = stream.requester();
  Selector selector;
  selector.add(requester);
  pollfd watched{selector.descriptor(), POLLIN, 0};
  std::map<std::uint64_t, std::string> expected;
  for (int round = 0; round < 500; ++round) {
    const std::string value = std::to_string(round);
    expected[requester.send({{"n", value}}, patience)] = value;
  }
  expected[requester.send({{"n", "quiet"}}, 30ms)] = "timed out";
  std::map<std::uint64_t, std::string> got;
  while (requester.in_flight() != 0) {
    ASSERT_EQ(::poll(&watched, 1, 60'000), 1);
    if (selector.wait({}).empty()) continue;
    while (const auto done = requester.receive()) {
      EXPECT_TRUE(
          got.emplace(done->request, done->response ? (*done->response)["echo"] : "timed out")
              .second);
    }
  }
  EXPECT_EQ(got, expected);
  EXPECT_FALSE(requester.receive({.block = forever}));
}

TEST_F(RequestTest, ManyLargeRepliesWaitUntilTheyAreReceived) {
  const Child worker = echo();
  Requester requester = stream.requester();
  for (const std::uint64_t key : run_of(0, 150))
    requester.send(Message::raw(make_payload(key, 100'000)), patience);
  ASSERT_TRUE(eventually([&] { return group.lag() == 0 && group.pending().empty(); }));
  for (const std::uint64_t key : run_of(0, 150))
    EXPECT_EQ(key_of(briefly(requester.receive().value().response.value()).payload()), key);
  EXPECT_EQ(requester.missed(), 0U);
}

TEST_F(RequestTest, KilledRequestersLeaveNoFilesThatPileUp) {
  const Child worker = echo();
  const auto kill_some = [&] {
    for (int round = 0; round < 40; ++round) {
      const Child requester([&] {
        static_cast<void>(stream.request({{"n", "quiet"}}, {.timeout = patience}));
      });
      requester.await_sleep();
    }
    EXPECT_EQ(store.channels(), std::vector<std::string>());
    return files();
  };
  const std::ptrdiff_t after_some = kill_some();
  kill_some();
  EXPECT_LE(kill_some(), after_some + 40);
}

TEST_F(RequestTest, AForkedChildTakesNoneOfItsParentsReplies) {
  const Child worker = echo();
  const auto ask = [&](const char* value) {
    EXPECT_EQ(stream.request({{"n", value}}, {.timeout = patience}).value()["echo"], value);
  };
  ask("parent");
  EXPECT_TRUE(Child([&] { ask("child"); }).succeeds());
  ask("parent again");
}

TEST_F(RequestTest, AnEntryCannotMakeAWorkerPublishOnAnotherChannel) {
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe("news.of.the.day");
  stream.add({{"reply.to", "news.of.the.day 00000fffffffffff 0000000000000001"}, {"n", "x"}});
  const Child worker = echo();
  EXPECT_TRUE(stream.request({{"n", "y"}}, {.timeout = patience}));
  EXPECT_TRUE(subscriber.receive().empty());
}

TEST_F(RequestTest, BadRequestsAreRefusedAndAStopEndsTheWait) {
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] {
                           static_cast<void>(stream.request({{"n", "x"}}, {.timeout = 0ms}));
                         },
                         {"timeout"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] { stream.requester().send(std::vector<Field>()); }, {"field"}));
  EXPECT_EQ(stream.length(), 0U);
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_FALSE(stream.request({{"n", "x"}}, {.timeout = forever, .stop = stop.get_token()}));
}

}  // namespace
}  // namespace shmq::test
