// Strings, scans and the one namespace.
#include <atomic>
#include <map>

#include "library/keys_fixture.hpp"

namespace shmq::test {
namespace {

TEST_F(KeysTest, StringsAreSharedAndConditionsHold) {
  EXPECT_EQ(keys.get("a"), std::nullopt);
  EXPECT_FALSE(keys.set("a", "0", {.only_if = SetIf::present}));
  EXPECT_TRUE(keys.set("a", "1", {.only_if = SetIf::absent}));
  EXPECT_FALSE(keys.set("a", "2", {.only_if = SetIf::absent}));
  EXPECT_EQ(attach().keys().exchange("a", "3", {.only_if = SetIf::present}).previous, "1");
  EXPECT_EQ(keys.take("a"), "3");
  EXPECT_FALSE(keys.exists("a"));
  EXPECT_FALSE(keys.remove("a"));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { keys.set("a", "", {.ttl = 0s}); }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] { keys.set("a", "", {.ttl = 1s, .keep_deadline = true}); }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { keys.expire("a", milliseconds::max()); }));
}

TEST_F(KeysTest, NamesAndValuesAreAnyBytes) {
  Texts names{"", std::string("\0\n", 2), "a/../b", "strings", "订单", std::string(2048, 'x')};
  std::ranges::sort(names);
  for (const std::string& name : names) keys.set(name, name + name);
  for (const std::string& name : names) EXPECT_EQ(keys.get(name), name + name);
  EXPECT_EQ(keys.names(), names);
  EXPECT_EQ(keys.names("[as]*[bs]"), (Texts{"a/../b", "strings"}));

  const std::string large = make_payload(1, limits::string_bytes);
  keys.set("large", large);
  EXPECT_TRUE(keys.get("large") == large);
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { keys.set("large", large + "x"); }));
  const std::string too_long(2049, 'x');
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { keys.set(too_long, ""); }));
  EXPECT_FALSE(keys.exists(too_long));
}

TEST_F(KeysTest, OnlyCanonicalIntegersAreIncremented) {
  EXPECT_EQ(keys.increment("n", -5), -5);
  for (const char* const text : {"", " 1", "+1", "01", "-0", "1.0", "9223372036854775808"}) {
    keys.set("n", text);
    EXPECT_TRUE(fails_with(Errc::not_an_integer, [&] { keys.increment("n"); })) << text;
  }
  keys.set("n", "9223372036854775806", {.ttl = 1h});
  EXPECT_EQ(keys.increment("n"), INT64_MAX);
  EXPECT_TRUE(fails_with(Errc::overflow, [&] { keys.increment("n"); }));
  EXPECT_GT(keys.expiry("n").ttl(), 59min);
}

TEST_F(KeysTest, IncrementsOfProcessesAndThreadsAddUpWhileAReaderSeesThemRise) {
  constexpr std::int64_t each = 5000;
  const auto count = [&] {
    for (int step = 0; step < each; ++step) keys.increment("n");
  };
  keys.set("n", "0");
  Child first(count);
  Child second(count);
  const std::jthread third(count);
  const std::jthread fourth(count);
  for (std::int64_t last = 0; last < 4 * each; std::this_thread::yield()) {
    const std::int64_t now = std::stoll(keys.get("n").value());
    ASSERT_GE(now, std::exchange(last, now));
  }
  EXPECT_TRUE(first.succeeds() && second.succeeds());
  EXPECT_EQ(keys.get("n"), std::to_string(4 * each));
}

TEST_F(KeysTest, TheMemoryOfStringsReturnsDespiteIdleHandles) {
  const std::size_t count = is_soak() ? 1'000'000 : 100'000;
  set_many(count);
  const Keys idle = attach().keys();
  EXPECT_EQ(idle.size(), count);
  EXPECT_TRUE(eventually([&] { return keys.exists("key:0") && string_memory() < 160 * count; }));
  const fs::path large = std::ranges::max(tables_in(path), {}, memory_of);
  const os::File still_open(os::open_at(AT_FDCWD, large.c_str(), O_RDONLY), large);
  for (std::size_t number = 1; number < count; ++number) {
    ASSERT_EQ(keys.take(numbered(number)), std::to_string(number));
  }
  EXPECT_TRUE(eventually([&] { return keys.exists("key:0") && string_memory() < 512 * kib; }));
  EXPECT_EQ(still_open.status().memory, 0U);
  EXPECT_EQ(idle.names(), Texts{"key:0"});

  set_many(20'000);
  store.stream("s").add({{"a", "b"}});
  EXPECT_EQ(idle.size(), 20'001U);
  keys.clear();
  EXPECT_EQ(idle.size(), 0U);
  EXPECT_EQ(files_in(path), (Texts{"store", "strings"}));
}

TEST_F(KeysTest, AScanReturnsOnceEachKeyThatStaysWhileTheTableGrowsAndShrinks) {
  set_many(2000);
  for (std::size_t number = 2000; number < 2100; ++number) store.stream(numbered(number));
  std::map<std::string, int> seen;
  ScanPage page;
  std::size_t pages = 0;
  do {
    page = keys.scan(page.cursor, {.pattern = "key:*", .count = 20});
    EXPECT_LT(page.names.size(), 100U);
    for (const std::string& name : page.names) ++seen[name];
    ++pages;
    for (int other = 0; other < 8000 && pages % 40 == 10; ++other) {
      keys.set("other:" + std::to_string(other), "");
    }
    for (int other = 0; other < 8000 && pages % 40 == 20; ++other) {
      keys.remove("other:" + std::to_string(other));
    }
  } while (page.cursor != 0);
  EXPECT_GT(pages, 40U);
  EXPECT_EQ(seen.size(), 2100U);
  for (const auto& [name, times] : seen) EXPECT_EQ(times, 1) << name;
  EXPECT_EQ(keys.scan(0, {.type = KeyType::stream, .count = all}).names.size(), 100U);
}

TEST_F(KeysTest, ANameHasOneTypeAndOnlySetChangesIt) {
  const Stream stream = store.stream("k");
  EXPECT_EQ(keys.type("k"), KeyType::stream);
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { static_cast<void>(keys.get("k")); }, {"stream"}));
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { keys.increment("k"); }));
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { keys.exchange("k", "v"); }));
  EXPECT_FALSE(keys.set("k", "v", {.only_if = SetIf::absent}));
  keys.expire("k", 1h);
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { keys.set("k", "v"); }));
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { keys.set("k", "v", {.deadline = Deadline()}); }));
  EXPECT_NE(keys.type("k"), KeyType::string);
  EXPECT_TRUE(keys.set(
      "k", "v", {.only_if = SetIf::present, .keep_deadline = true, .replace_any_type = true}));
  EXPECT_GT(keys.expiry("k").ttl(), 59min);
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { stream.add({{"a", "b"}}); }));
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { store.stream("k"); }, {"string"}));
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { store.destroy_stream("k"); }));
  EXPECT_TRUE(keys.remove("k"));
  EXPECT_EQ(store.stream("k").length(), 0U);
}

TEST_F(KeysTest, OfAStringAndALogThatRaceForANameExactlyOneWins) {
  const std::size_t rounds = is_soak() ? 5000 : 400;
  const SharedArray<std::atomic<int>> arrived(rounds);
  const SharedArray<std::atomic<int>> winners(rounds);
  const auto race = [&](const std::function<bool(const std::string&)>& enter) {
    return Child([&] {
      for (std::size_t round = 0; round < rounds; ++round) {
        for (++arrived[round]; arrived[round] < 2;) std::this_thread::yield();
        try {
          winners[round] += enter(numbered(round)) ? 1 : 0;
        } catch (const Error& error) {
          ASSERT_EQ(error.code(), Errc::wrong_type);
        }
      }
    });
  };
  Child adder = race([&, pushes = false](const std::string& name) mutable {
    if (std::exchange(pushes, !pushes)) {
      store.list(name).push(Side::left, "a");
    } else {
      store.stream(name).add({{"a", "b"}});
    }
    return true;
  });
  Child setter = race([&, delay = 0us](const std::string& name) mutable {
    // Sweeps across the time that creating a file takes.
    delay = (delay + 7us) % 300us;
    for (const auto end = std::chrono::steady_clock::now() + delay;
         std::chrono::steady_clock::now() < end;) {
    }
    return delay.count() % 3 == 0 ? keys.set(name, "1", {.only_if = SetIf::absent})
                                  : keys.increment(name) == 1;
  });
  ASSERT_TRUE(adder.succeeds() && setter.succeeds());
  for (std::size_t round = 0; round < rounds; ++round) {
    const std::string name = numbered(round);
    ASSERT_EQ(winners[round], 1) << name;
    if (keys.type(name) == KeyType::string) continue;
    ASSERT_EQ(round % 2 == 1 ? store.list(name).length() : store.stream(name).length(), 1U) << name;
  }
  EXPECT_EQ(keys.size(), rounds);
}

}  // namespace
}  // namespace shmq::test
