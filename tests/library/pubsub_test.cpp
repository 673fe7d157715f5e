#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "pubsub/glob.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

/// Each as "[pattern|]channel:payload".
Texts texts(const Publications& messages) {
  Texts result;
  for (const Publication message : messages) {
    std::string& text = result.emplace_back();
    if (message.pattern) text.append(*message.pattern).append("|");
    text.append(message.channel).append(":").append(message.payload);
  }
  return result;
}

std::optional<std::uint64_t> key_in(const Publication& message) {
  return key_of(std::as_bytes(std::span(message.payload)));
}

std::string numbered(std::string prefix, std::size_t number) {
  return prefix += std::to_string(number);
}

class PubSubTest : public StoreTest {
 protected:
  Subscriber subscribed(std::string_view channel, const SubscriberOptions& options = {}) const {
    Subscriber subscriber = store.subscriber(options);
    subscriber.subscribe(channel);
    return subscriber;
  }
  /// A stopped process that has subscribed.
  [[nodiscard]] Child stopped_subscriber(std::string_view channel) const {
    Child child([&] {
      const Subscriber subscriber = subscribed(channel);
      stop_here();
    });
    child.await_pause();
    return child;
  }
  [[nodiscard]] std::vector<fs::path> files(std::string_view extension) const {
    std::vector<fs::path> found;
    for (const fs::path& file : fs::directory_iterator(path)) {
      if (file.extension() == extension) found.push_back(file);
    }
    return found;
  }
  [[nodiscard]] std::uint64_t memory_of(std::string_view extension) const {
    std::uint64_t bytes = 0;
    for (const fs::path& file : files(extension)) {
      struct stat status {};
      if (::stat(file.c_str(), &status) == 0) bytes += std::uint64_t(status.st_blocks) * 512;
    }
    return bytes;
  }
};

TEST(Glob, MatchesAsRedisDoes) {
  using pubsub::glob_matches;
  for (const auto& [pattern, text] :
       std::vector<std::pair<const char*, const char*>>{{"h?llo", "hello"},
                                                        {"h*llo", "hllo"},
                                                        {"h[ae]llo", "hallo"},
                                                        {"*", "a/b"},
                                                        {"", ""},
                                                        {"[^a]", "b"},
                                                        {"[!a]", "!"},
                                                        {"\\*", "*"},
                                                        {"[z-a]", "m"},
                                                        {"[ab", "a"},
                                                        {"a**", "a"},
                                                        {"{a,b}", "{a,b}"},
                                                        {"a\\", "a\\"},
                                                        {"[\\]]", "]"},
                                                        {"*ab*c", "aabbc"}}) {
    EXPECT_TRUE(glob_matches(pattern, text)) << pattern << " " << text;
  }
  for (const auto& [pattern, text] :
       std::vector<std::pair<const char*, const char*>>{{"*", ""},
                                                        {"a", "A"},
                                                        {"[!a]", "b"},
                                                        {"{a,b}", "a"},
                                                        {"\\*", "a"},
                                                        {"[]", "]"},
                                                        {"?", "\xc3\xa9"},
                                                        {"a?", "a"},
                                                        {"", "a"}}) {
    EXPECT_FALSE(glob_matches(pattern, text)) << pattern << " " << text;
  }
  std::string stars;
  for (int star = 0; star < 500; ++star) stars += "a*";
  EXPECT_FALSE(glob_matches(stars + "b", std::string(limits::channel_bytes, 'a')));
}

TEST_F(PubSubTest, CountsDeliveriesAndSendsThePlainMessageFirst) {
  EXPECT_EQ(store.publish("order.q", "gone"), 0U);
  Subscriber one = store.subscriber();
  EXPECT_TRUE(one.subscribe_pattern("order.*"));
  EXPECT_TRUE(one.subscribe_pattern("*.q"));
  EXPECT_TRUE(one.subscribe("order.q"));
  EXPECT_FALSE(one.subscribe("order.q"));
  Subscriber two = attach().subscriber();
  two.subscribe_pattern("order.*");

  EXPECT_EQ(store.publish("order.q", "hi"), 4U);
  EXPECT_EQ(texts(one.receive()), (Texts{"order.q:hi", "*.q|order.q:hi", "order.*|order.q:hi"}));
  EXPECT_EQ(texts(two.receive()), Texts{"order.*|order.q:hi"});
  EXPECT_EQ(store.channels(), Texts{"order.q"});
  EXPECT_EQ(store.channels("x*"), Texts{});
  EXPECT_EQ(store.subscriber_count("order.q"), 1U);
  EXPECT_EQ(store.pattern_count(), 2U);
  EXPECT_EQ(one.subscription_count(), 3U);
  EXPECT_EQ(store.stream_names(), Texts{});
}

TEST_F(PubSubTest, UnsubscribingStopsLaterMessagesAndKeepsEarlierOnes) {
  Subscriber subscriber = subscribed("a");
  EXPECT_EQ(store.publish("a", "1"), 1U);
  EXPECT_FALSE(subscriber.unsubscribe_pattern("a"));
  EXPECT_TRUE(subscriber.unsubscribe("a"));
  EXPECT_EQ(store.publish("a", "2"), 0U);
  const Publications messages = subscriber.receive();
  ASSERT_EQ(texts(messages), Texts{"a:1"});
  EXPECT_FALSE(subscriber.still_wants(messages[0]));

  subscriber.subscribe("a");
  subscriber = store.subscriber();
  EXPECT_EQ(store.publish("a", "3"), 0U);
  EXPECT_EQ(files(".inbox").size(), 1U);
  EXPECT_EQ(texts(messages), Texts{"a:1"});  // It outlives its subscriber.
}

TEST_F(PubSubTest, NamesAreAnyBytesUpToTheLimit) {
  const std::string longest(limits::channel_bytes, '/');
  for (const std::string& name : {std::string(), std::string("a\0/../\xff", 7), longest}) {
    Subscriber subscriber = subscribed(name);
    EXPECT_EQ(store.publish(name, ""), 1U);
    EXPECT_EQ(texts(subscriber.receive()), Texts{name + ":"});
  }
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { subscribed(longest + "x"); }, {"8192"}));
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { store.publish(longest + "x", ""); }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { subscribed("a", {.capacity = 1}); }));
  EXPECT_EQ(files(".inbox").size() + files(".journal").size(), 0U);
}

TEST_F(PubSubTest, ASlowSubscriberIsToldWhatItMissedAndAQuietOneMissesNothing) {
  Subscriber slow = subscribed("busy", {.capacity = 64 * kib});
  Subscriber quiet = subscribed("quiet", {.capacity = 16 * kib});
  store.publish("quiet", "once");
  constexpr std::uint64_t total = 20'000;
  for (std::uint64_t key = 0; key < total; ++key) {
    ASSERT_EQ(store.publish("busy", make_payload(key, 64)), 1U);
  }
  EXPECT_LT(memory_of(".inbox"), 256 * kib);

  const Publications messages = slow.receive({.count = all});
  ASSERT_GT(messages.size(), 100U);
  EXPECT_EQ(messages.missed() + messages.size(), total);
  std::uint64_t next = messages.missed();
  for (const Publication message : messages) ASSERT_EQ(key_in(message), next++);
  EXPECT_EQ(texts(quiet.receive()), Texts{"quiet:once"});
}

TEST_F(PubSubTest, ABusyChannelDoesNotWakeTheSubscriberOfAQuietOne) {
  const Subscriber busy = subscribed("busy");
  Child quiet([&] {
    Subscriber subscriber = subscribed("quiet");
    rusage before{};
    rusage after{};
    ::getrusage(RUSAGE_THREAD, &before);
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(texts(subscriber.receive({.block = patience})), Texts{"quiet:now"});
    ::getrusage(RUSAGE_THREAD, &after);
    const auto ticks = (std::chrono::steady_clock::now() - start) / 900ms;
    EXPECT_LE(after.ru_nvcsw - before.ru_nvcsw, ticks + 5);
  });
  quiet.await_sleep();
  for (int message = 0; message < 100; ++message) {
    store.publish("busy", "x");
    std::this_thread::sleep_for(200us);
  }
  store.publish("quiet", "now");
  EXPECT_TRUE(quiet.succeeds());
}

TEST_F(PubSubTest, OneSubscribersTroubleIsItsOwnCountedLoss) {
  Subscriber broken = subscribed("a");
  fs::resize_file(files(".inbox").at(0), 8192);  // Not to be touched again by its owner.
  Subscriber small = subscribed("a", {.capacity = 16 * kib});
  Subscriber large = subscribed("a");
  Selector selector;
  selector.add(small);
  pollfd watched{selector.descriptor(), POLLIN, 0};
  EXPECT_TRUE(selector.wait({}).empty());

  EXPECT_EQ(store.publish("a", make_payload(7, 100 * kib)), 1U);
  EXPECT_EQ(::poll(&watched, 1, 0), 1);
  EXPECT_EQ(selector.wait({}).size(), 1U);
  const Publications nothing = small.receive({.block = patience});
  EXPECT_TRUE(nothing.empty());
  EXPECT_EQ(nothing.missed(), 1U);
  EXPECT_EQ(small.receive().missed(), 0U);
  EXPECT_EQ(key_in(briefly(large.receive())[0]), 7U);
}

TEST_F(PubSubTest, ADamagedJournalStopsNoPublisher) {
  Subscriber damaged = subscribed("a");
  std::ofstream(files(".journal").at(0), std::ios::in).seekp(32) << "\xff\xff\xff";
  Subscriber sound = subscribed("a");
  EXPECT_EQ(store.publish("a", "x"), 1U);
  EXPECT_EQ(texts(sound.receive()), Texts{"a:x"});
  EXPECT_EQ(damaged.receive().missed(), 1U);
}

TEST_F(PubSubTest, ADamagedTableGivesAnErrorAtWorst) {
  std::mt19937_64 random(1);
  int refusals = 0;
  for (int round = 0; round < 300; ++round) {
    const std::string own = scratch.path() / "damaged";
    fs::remove_all(own);
    Subscriber old = Store::open(own).subscriber();
    old.subscribe("a");
    // The words of the header, or of the first two slots.
    const auto offset = random() % 3 == 0 ? random() % 18 * 8 : 4096 + random() % 16 * 8;
    const std::uint64_t word = random() >> random() % 64;
    std::ofstream(own + "/subscribers", std::ios::in)
        .seekp(std::streamoff(offset))
        .write(reinterpret_cast<const char*>(&word), sizeof word);
    try {
      const Store again = Store::open(own);
      Subscriber fresh = again.subscriber();
      fresh.subscribe_pattern("*");
      EXPECT_LE(again.publish("a", "x"), 2U);
      EXPECT_LE(fresh.receive().size() + old.receive().size(), 2U);
      EXPECT_LE(again.channels().size(), 1U);
    } catch (const Error&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0);
  EXPECT_LT(refusals, 100);
}

TEST_F(PubSubTest, MemoryFollowsTheBacklog) {
  Subscriber subscriber = subscribed("a");
  const std::string payload(1000, 'x');
  for (int message = 0; message < 10'000; ++message) {
    store.publish("a", payload);
    ASSERT_EQ(subscriber.receive().size(), 1U);
  }
  EXPECT_LT(memory_of(".inbox"), 200 * kib);
  for (int message = 0; message < 4000; ++message) store.publish("a", payload);
  EXPECT_EQ(subscriber.receive({.count = all}).size(), 4000U);
  EXPECT_TRUE(subscriber.receive({.block = 100ms, .spin = 0ms}).empty());
  EXPECT_LT(memory_of(".inbox"), 400 * kib);

  for (std::size_t turn = 0; turn < 2000; ++turn) {
    subscriber.subscribe(numbered(payload, turn));
    subscriber.unsubscribe(numbered(payload, turn));
  }
  EXPECT_LT(memory_of(".journal"), 32 * kib);
  EXPECT_EQ(store.channels(), Texts{"a"});
}

TEST_F(PubSubTest, TheDeadAreClearedAwayByOrdinaryActivityAndThePausedAreNot) {
  const Child paused = stopped_subscriber("a");
  Child doomed = stopped_subscriber("a");
  EXPECT_EQ(store.publish("a", "x"), 2U);
  doomed.kill();
  EXPECT_TRUE(eventually([&] { return store.publish("a", "x") == 1; }));
  EXPECT_EQ(files(".inbox").size(), 1U);

  const auto cleared_by = [&](const std::function<void()>& activity) {
    Child child = stopped_subscriber("b");
    EXPECT_EQ(store.subscriber_count("b"), 1U);
    child.kill();
    activity();
    return files(".inbox").size() == 1 && files(".journal").size() == 1;
  };
  EXPECT_TRUE(cleared_by([&] { EXPECT_EQ(store.subscriber_count("b"), 0U); }));
  EXPECT_TRUE(cleared_by([&] { EXPECT_EQ(store.channels(), Texts{"a"}); }));
  EXPECT_TRUE(cleared_by([&] { EXPECT_EQ(attach().publish("c", "x"), 0U); }));
  EXPECT_TRUE(cleared_by([&] { subscribed("c"); }));
  EXPECT_TRUE(cleared_by([&] {
    std::this_thread::sleep_for(300ms);
    store.publish("c", "x");
  }));
}

TEST_F(PubSubTest, AForkedChildPublishesAndLeavesItsParentsSubscriberAlone) {
  std::optional<Subscriber> subscriber = subscribed("a");
  store.publish("a", "1");
  EXPECT_TRUE(Child([&] {
                EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { subscriber->receive(); }));
                EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { subscriber->subscribe(""); }));
                subscriber.reset();
                EXPECT_EQ(store.publish("a", "2"), 1U);
              }).succeeds());
  EXPECT_EQ(texts(subscriber->receive()), (Texts{"a:1", "a:2"}));
}

TEST_F(PubSubTest, SubscribersComeAndGoInASelector) {
  Reader reader = store.stream("s").reader();
  std::optional<Subscriber> first = subscribed("a");
  Subscriber second = subscribed("a");
  Selector selector;
  EXPECT_EQ(selector.add(*first), 0U);
  EXPECT_EQ(selector.add(reader), 1U);
  EXPECT_EQ(selector.add(second), 2U);
  first.reset();
  Child publisher([&] { EXPECT_EQ(store.publish("a", "x"), 1U); });
  EXPECT_TRUE(std::ranges::equal(selector.wait({.block = patience}), std::array{2U}));
  EXPECT_TRUE(publisher.succeeds());

  selector.remove(2);
  EXPECT_TRUE(selector.wait({}).empty());
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { selector.remove(2); }));
  EXPECT_EQ(selector.add(second), 2U);
  EXPECT_EQ(selector.wait({}).size(), 1U);
}

TEST_F(PubSubTest, RemovingTheStoreIsNoticed) {
  Subscriber subscriber = subscribed("a");
  store.publish("a", "x");
  subscriber.receive();
  fs::remove_all(path);
  EXPECT_TRUE(fails_with(Errc::removed, [&] { subscriber.subscribe("b"); }));
  EXPECT_TRUE(fails_with(Errc::removed, [&] { subscriber.receive({.block = patience}); }));
  EXPECT_TRUE(
      eventually([&] { return fails_with(Errc::removed, [&] { store.publish("a", ""); }); }));
}

TEST_F(PubSubTest, AThousandSubscribersAndTenThousandChannels) {
  std::vector<Subscriber> subscribers;
  for (std::size_t index = 0; index < 1000; ++index) {
    Subscriber& subscriber = subscribers.emplace_back(subscribed("all"));
    subscriber.subscribe_pattern(numbered("*/", index));
    for (std::size_t own = 0; own < 10; ++own)
      subscriber.subscribe(numbered("c", index * 10 + own));
    ASSERT_EQ(store.publish(numbered("c", index * 10), ""), 1U);
  }
  EXPECT_EQ(store.channels().size(), 10'001U);
  EXPECT_EQ(store.pattern_count(), 1000U);
  EXPECT_EQ(attach().publish("all", ""), 1000U);
  for (std::size_t index = 0; index < 2000; ++index) {
    ASSERT_EQ(store.publish(numbered("x/", index % 1000), ""), 1U);
  }
  for (Subscriber& subscriber : subscribers) ASSERT_EQ(subscriber.receive().size(), 4U);
  subscribers.clear();
  EXPECT_EQ(store.publish("all", ""), 0U);
  EXPECT_EQ(std::distance(fs::directory_iterator(path), {}), 2);
}

TEST_F(PubSubTest, RandomChangesAgreeWithAModel) {
  std::mt19937 random(1);
  const auto word = [&](std::string_view letters) {
    std::string text(random() % 4, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    return text;
  };
  std::array subscribers{store.subscriber(), store.subscriber(), store.subscriber()};
  const std::array publishers{store, attach()};
  for (int step = 0; step < 20'000; ++step) {
    Subscriber& one = subscribers.at(random() % 3);
    const std::string channel = word("ab*");
    const std::string pattern = word("ab*?\\");
    if (step % 2 == 0 && !one.subscribe(channel)) one.unsubscribe(channel);
    if (step % 3 == 0 && !one.subscribe_pattern(pattern)) one.unsubscribe_pattern(pattern);
    if (step % 7001 == 0) one = store.subscriber();
    // The second publisher is often more than a compaction behind.
    const bool seldom = step % 2500 == 0;
    const std::size_t deliveries = publishers.at(seldom ? 1 : 0).publish(channel, "");
    if (step % 10 != 0) continue;
    std::ptrdiff_t expected = 0;
    for (const Subscriber& each : subscribers) {
      expected += std::ranges::count(each.channels(), channel);
      for (const auto& own : each.patterns())
        expected += pubsub::glob_matches(own, channel) ? 1 : 0;
    }
    ASSERT_EQ(std::ptrdiff_t(deliveries), expected) << step;
  }
}

TEST_F(PubSubTest, ThreadsKeepTheirOrderWhileSubscriptionsChurn) {
  constexpr std::uint64_t each = 10'000;
  Subscriber steady = store.subscriber();
  steady.subscribe_pattern("t?");
  const Child churner([&] {
    for (;;) {
      Subscriber passing = subscribed("t0");
      passing.subscribe_pattern("t*");
      const std::string own = numbered("own", std::size_t(::getpid()));
      passing.subscribe(own);
      if (store.publish(own, "") != 1) store.publish("tX", "a subscription was not seen");
    }
  });
  std::vector<std::jthread> threads;
  for (std::size_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, channel = numbered("t", thread)] {
      for (std::uint64_t key = 0; key < each; ++key) store.publish(channel, make_payload(key, 24));
    });
  }
  std::map<std::string, std::uint64_t> next;
  for (std::uint64_t seen = 0; seen < 4 * each;) {
    const Publications messages = steady.receive({.block = patience});
    ASSERT_FALSE(messages.empty());
    ASSERT_EQ(messages.missed(), 0U);
    for (const Publication one : messages) ASSERT_EQ(key_in(one), next[std::string(one.channel)]++);
    seen += messages.size();
  }
}

}  // namespace
}  // namespace shmq::test
