// Deadlines, and the removal of expired keys.
#include <poll.h>

#include <atomic>
#include <set>

#include "library/keys_fixture.hpp"

namespace shmq::test {
namespace {

TEST_F(KeysTest, DeadlinesAreSetReadAndTakenOffForEachType) {
  keys.set("string", "v");
  store.stream("stream");
  store.list("list").push(Side::left, "v");
  for (const char* const name : {"string", "stream", "list"}) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(keys.expiry(name).exists);
    EXPECT_FALSE(keys.persist(name));
    EXPECT_FALSE(keys.expire(name, 1h, {.extends = true}));
    EXPECT_TRUE(keys.expire(name, 2h, {.shortens = true}));
    EXPECT_FALSE(keys.expire(name, 1h, {.has_none = true}));
    const Deadline deadline = wall_now() + 3h;
    EXPECT_TRUE(keys.expire_at(name, deadline, {.has_one = true, .extends = true}));
    EXPECT_EQ(attach().keys().expiry(name).deadline, deadline);
    EXPECT_TRUE(keys.persist(name));
    EXPECT_EQ(keys.expiry(name).deadline, std::nullopt);
    EXPECT_TRUE(keys.expire(name, 0s));
    EXPECT_FALSE(keys.expiry(name).exists);
    EXPECT_FALSE(keys.expire(name, 1h));
  }
}

TEST_F(KeysTest, AnExpiredKeyIsUnreadableThroughEveryHandle) {
  const Stream stream = store.stream("s");
  stream.add({{"a", "b"}});
  Reader reader = stream.reader();
  Consumer consumer = stream.group("g").consumer("c");
  keys.set("k", "v", {.ttl = 20ms});
  List list = store.list("l");
  list.push(Side::left, "v");
  keys.expire("s", 20ms);
  keys.expire("l", 20ms);
  outlast(wall_now() + 20ms);
  EXPECT_EQ(list.pop(Side::left), std::nullopt);
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { stream.add({{"a", "b"}}); }, {"expired"}));
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { static_cast<void>(stream.range()); }));
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { reader.read(); }));
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { consumer.read(); }));
  EXPECT_FALSE(keys.persist("s"));
  EXPECT_EQ(keys.get("k"), std::nullopt);
  EXPECT_EQ(store.stream("s").length(), 0U);
  EXPECT_EQ(keys.expiry("s").deadline, std::nullopt);
}

TEST_F(KeysTest, AddsAndPushesKeepADeadlineAndAnEmptiedListLosesIt) {
  List list = store.list("l");
  list.push(Side::left, "a");
  const Stream stream = store.stream("s");
  keys.expire("l", 1h);
  keys.expire("s", 1h);
  list.push(Side::left, "b");
  stream.add({{"a", "b"}}, {.max_length = 0});
  EXPECT_TRUE(keys.expiry("l").deadline && keys.expiry("s").deadline);

  Subscriber subscriber = listen("Elg");
  list.pop(Side::left);
  list.pop(Side::right);
  EXPECT_FALSE(keys.expiry("l").exists);
  list.push(Side::right, "c");
  EXPECT_EQ(keys.expiry("l").deadline, std::nullopt);
  EXPECT_EQ(heard(subscriber), (Texts{"lpop l", "rpop l", "del l", "rpush l"}));
}

TEST_F(KeysTest, ADeadlineThatGoesWithItsKeyLeavesNoMemory) {
  for (std::size_t number = 0; number < 1000; ++number) {
    const std::string name = std::string(400, 'r') + numbered(number);
    List list = store.list(name);
    list.push(Side::right, "x");
    keys.expire(name, 24h);
    list.pop(Side::left);
    keys.set(name + "s", "x", {.ttl = 24h});
    keys.remove(name + "s");
  }
  EXPECT_LT(string_memory(), 256 * kib);
}

TEST_F(KeysTest, ANearerDeadlineWakesAnEventLoopWhichThenHearsOfIt) {
  keys.set("far", "v", {.ttl = 1h});
  Subscriber subscriber = listen("Ex");
  Selector selector;
  selector.add(subscriber);
  pollfd watched{selector.descriptor(), POLLIN, 0};
  EXPECT_TRUE(selector.wait({}).empty());
  keys.set("near", "v", {.ttl = 10ms});
  EXPECT_EQ(::poll(&watched, 1, 0), 1);
  while (selector.wait({}).empty()) ASSERT_EQ(::poll(&watched, 1, patience / 1ms), 1);
  EXPECT_EQ(heard(subscriber), Texts{"expired near"});
}

TEST_F(KeysTest, ADeadlineThatIsPutOffDoesNotExpireTheKey) {
  keys.set("k", "v");
  store.stream("s");
  Subscriber subscriber = listen("Ex");
  const Deadline first = wall_now() + 300ms;
  std::set<std::string> spared;
  for (const char* const name : {"k", "s"}) {
    // A starved process may come too late, and is then told so.
    if (keys.expire_at(name, first) && keys.expire(name, 1h)) spared.insert(name);
  }
  outlast(first);
  EXPECT_EQ(keys.names(), Texts(spared.begin(), spared.end()));
  static_cast<void>(heard(subscriber));
  for (const std::string& name : spared) {
    keys.expire(name, 1ms);
    EXPECT_EQ(heard(subscriber, patience), Texts{"expired " + name});
  }
}

TEST_F(KeysTest, ABlockedConsumerFailsWhenItsStreamExpires) {
  Consumer consumer = store.stream("s").group("g").consumer("c");
  Child blocked([&] {
    EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { consumer.read({.block = forever}); }));
  });
  blocked.await_sleep();
  keys.expire("s", 10ms);
  EXPECT_TRUE(blocked.succeeds());
}

TEST_F(KeysTest, ExpiredKeysReturnTheirMemoryWhenTheStoreIsOnlyAddedTo) {
  const Stream busy = store.stream("busy", {.capacity = mib, .policy = Policy::drop_oldest});
  fill(store.stream("old", {.capacity = mib}));
  set_many(10'000, {.ttl = 200ms});
  keys.expire("old", 200ms);
  EXPECT_TRUE(eventually([&] {
    add_keyed(busy, 0);
    return !fs::exists(path / "old.stream") && string_memory() < 256 * kib;
  }));
}

TEST_F(KeysTest, ABurstOfExpiriesKeepsToThePaceOfASubscriberThatReads) {
  constexpr std::size_t count = 40'000;
  set_many(count);
  keys.set_events("Ex");
  const SharedArray<std::atomic<bool>> has_heard_all(1);
  Child slow([&] {
    Subscriber subscriber = store.subscriber({.capacity = 256 * kib});
    subscriber.subscribe("__keyevent@0__:expired");
    for (std::size_t heard = 0; heard < count; std::this_thread::sleep_for(1ms)) {
      const Publications events = subscriber.receive({.count = 256, .block = patience});
      has_heard_all[0] =
          events.empty() || events.missed() != 0 || (heard += events.size()) == count;
      ASSERT_TRUE(!events.empty() && events.missed() == 0) << heard;
    }
  });
  slow.await_sleep();
  Texts names;
  for (std::size_t number = 0; number < count; ++number) names.push_back(numbered(number));
  std::vector<Field> strings;
  for (const std::string& name : names) strings.push_back({name, ""});
  keys.set_all(strings, {.ttl = 100ms});
  while (!has_heard_all[0]) static_cast<void>(attach());
  EXPECT_TRUE(slow.succeeds());
}

TEST_F(KeysTest, ASubscriberThatHasStoppedReadingDoesNotKeepExpiredKeys) {
  keys.set_events("Ex");
  Subscriber stopped = store.subscriber({.capacity = 256 * kib});
  stopped.subscribe("__keyevent@0__:expired");
  set_many(20'000, {.ttl = 100ms});
  const auto began = std::chrono::steady_clock::now();
  EXPECT_TRUE(eventually([&] { return keys.size() == 0; }));
  EXPECT_LT(std::chrono::steady_clock::now() - began, patience / 2);  // A reader gets a minute.
}

TEST_F(KeysTest, WaitingSubscribersAloneHearOfEachExpiryOnce) {
  constexpr std::size_t count = 3000;
  keys.set_events("Ex");
  for (int far = 0; far < (is_soak() ? 100'000 : 10'000); ++far) {
    keys.set("far:" + std::to_string(far), "", {.ttl = 1h});
  }
  std::vector<Child> subscribers;
  for (int started = 0; started < 3; ++started) {
    subscribers.emplace_back([&] {
      Subscriber subscriber = store.subscriber();
      subscriber.subscribe("__keyevent@0__:expired");
      std::set<std::string> names;
      while (names.size() < count) {
        const Publications messages = subscriber.receive({.block = patience});
        ASSERT_FALSE(messages.empty());
        for (const Publication message : messages) {
          ASSERT_TRUE(names.emplace(message.payload).second) << message.payload;
          ASSERT_FALSE(keys.exists(message.payload));
        }
      }
      EXPECT_TRUE(subscriber.receive({.block = 20ms}).empty());
    });
    subscribers.back().await_sleep();
  }
  for (std::size_t number = 0; number < count; ++number) {
    if (number % 100 == 0) {
      store.stream(numbered(number));
      keys.expire(numbered(number), 100ms);
    } else {
      keys.set(numbered(number), "", {.ttl = milliseconds(50 + number % 100)});
    }
  }
  for (Child& subscriber : subscribers) EXPECT_TRUE(subscriber.succeeds());
}

}  // namespace
}  // namespace shmq::test
