// Conditional and atomic changes of strings, views, and compaction under load.
#include <atomic>
#include <map>
#include <thread>

#include <shmq/observer.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

class StringsTest : public StoreTest {
 protected:
  /// Goes through many tables.
  void churn() const {
    for (int times = 0; times < 20'000; ++times) strings.increment("churn");
  }

  void expect_no_fault() const {
    for (const Finding& finding : Observer::open(path.native()).check())
      EXPECT_NE(finding.severity, Finding::Severity::fault) << finding.problem;
  }

  shmq::Keys strings = store.keys();
};

TEST_F(StringsTest, ComparisonsDecideSetsAndRemovals) {
  EXPECT_FALSE(strings.compare_and_set("leader", "", "ann"));
  EXPECT_TRUE(strings.set("leader", "ann", {.only_if = SetIf::different, .expected = "ann"}));
  EXPECT_FALSE(strings.set("leader", "bob", {.only_if = SetIf::different, .expected = "ann"}));
  EXPECT_FALSE(strings.compare_and_set("leader", "bob", "cat"));
  EXPECT_TRUE(strings.compare_and_set("leader", "ann", "bob", {.ttl = 1h}));
  EXPECT_GT(strings.expiry("leader").ttl(), 59min);
  EXPECT_FALSE(strings.compare_and_remove("leader", "ann"));
  EXPECT_TRUE(strings.compare_and_remove("leader", "bob"));
  EXPECT_FALSE(strings.exists("leader"));
  store.stream("s");
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { strings.compare_and_remove("s", ""); }));
}

TEST_F(StringsTest, SeveralStringsAreSetTogetherOrNotAtAll) {
  EXPECT_TRUE(strings.set_all({{"a", "0"}, {"b", "2"}, {"a", "1"}}, {.only_if = SetIf::absent}));
  EXPECT_FALSE(strings.set_all({{"c", "3"}, {"b", "3"}}, {.only_if = SetIf::absent}));
  store.stream("s");
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { strings.set_all({{"c", "3"}, {"s", "3"}}); }));
  EXPECT_TRUE(fails_with(Errc::too_large, [&] {
    strings.set_all({{"c", "3"}, {std::string(2049, 'n'), "3"}});
  }));
  using Values = std::vector<std::optional<std::string>>;
  const std::array<std::string_view, 5> names{"a", "b", "c", "s", "a"};
  EXPECT_EQ(strings.get_all(names), (Values{"1", "2", std::nullopt, std::nullopt, "1"}));
  EXPECT_TRUE(strings.set_all({{"c", "3"}, {"s", "4"}}, {.replace_any_type = true}));
  EXPECT_EQ(strings.get_all(names), (Values{"1", "2", "3", "4", "1"}));
  EXPECT_EQ(strings.size(), 4U);
}

TEST_F(StringsTest, ValuesAreAppendedToAddedToAndGivenDeadlines) {
  EXPECT_EQ(strings.append("k", "10"), 2U);
  const Deadline later = std::chrono::ceil<std::chrono::seconds>(Deadline::clock::now() + 1h);
  EXPECT_EQ(strings.get_and_expire("k", later), "10");
  EXPECT_EQ(strings.append("k", ".5"), 4U);
  EXPECT_EQ(strings.increment_float("k", 0.25), "10.75");
  EXPECT_EQ(strings.increment_float("k", -0.75), "10");
  EXPECT_EQ(strings.expiry("k").deadline, later);
  EXPECT_EQ(strings.get_and_expire("k", std::nullopt), "10");
  EXPECT_EQ(strings.expiry("k").deadline, std::nullopt);
  EXPECT_TRUE(fails_with(Errc::overflow, [&] { strings.increment_float("k", HUGE_VALL); }));
  EXPECT_TRUE(fails_with(Errc::too_large,
                         [&] { strings.append("k", std::string(limits::string_bytes, 'x')); }));
  strings.append("k", " ");
  EXPECT_TRUE(fails_with(Errc::not_a_float, [&] { strings.increment_float("k", 1); }));
}

TEST_F(StringsTest, AViewOutlastsChangesCompactionsAndItsStore) {
  EXPECT_FALSE(strings.view("k"));
  strings.set("k", "first");
  strings.set("empty", "");
  EXPECT_TRUE(strings.view("empty"));
  std::vector<PinnedString> views;
  views.reserve(1);
  for (int count = 0; count < 300; ++count) views.push_back(attach().keys().view("k"));
  EXPECT_TRUE(Child([&] { views.clear(); }).succeeds());
  strings.set("k", "other");
  churn();
  EXPECT_LE(tables_in(path).size(), 3U);
  strings.clear();
  for (const PinnedString& view : views) EXPECT_EQ(view.bytes(), "first");
  views.clear();
  EXPECT_TRUE(eventually([&] { return !strings.exists("k") && tables_in(path).empty(); }));
}

TEST_F(StringsTest, TwoTablesTakeTurnsUnderSteadyChange) {
  churn();
  const auto tables = tables_in(path);
  for (int times = 0; times < 40; ++times) churn();  // Past the last lap that a bucket can name.
  EXPECT_EQ(tables_in(path), tables);
  EXPECT_EQ(strings.get("churn"), "820000");
  expect_no_fault();
}

TEST_F(StringsTest, RandomChangesAgreeWithAMapAsTheTableGrowsAndShrinks) {
  std::mt19937_64 random(choose_seed());
  std::map<std::string, std::string> model;
  for (int step = 0; step < (is_soak() ? 3'000'000 : 75'000); ++step) {
    const std::string name = std::to_string(random() % 8000);
    const auto known = model.find(name);
    ASSERT_EQ(strings.get(name),
              known == model.end() ? std::nullopt : std::optional(known->second));
    if (random() % 10 < (step / 25'000 % 2 == 0 ? 1U : 9U)) {
      ASSERT_EQ(strings.remove(name), model.erase(name) == 1);
    } else {
      model[name] = make_payload(random(), 16 + random() % (step % 500 == 0 ? 300 * kib : 40));
      strings.set(name, model[name], {.ttl = step % 3 == 0 ? std::optional(1h) : std::nullopt});
    }
    if (step % 7001 != 0) continue;
    ASSERT_EQ(strings.size(), model.size());
    ASSERT_EQ(strings.names().size(), model.size());
    ASSERT_EQ(Observer::open(path.native()).keys().size(), model.size());
    expect_no_fault();
  }
}

TEST_F(StringsTest, NobodySeesHalfOfAStepWhileItsWritersAreStoppedAndKilled) {
  std::mt19937_64 random(choose_seed());
  for (int other = 0; other < 3000; ++other) strings.set(std::to_string(other), "kept");
  strings.set_all({{"left", "0"}, {"right", "0"}});
  const SharedArray<std::atomic<std::int64_t>> swaps(1);
  const auto write = [&] {
    for (;;) {
      const std::string seen = strings.get("left").value();
      const std::string next = std::to_string(std::stoll(seen) + 1);
      if (strings.set_all({{"left", next}, {"right", next}},
                          {.only_if = SetIf::equal, .expected = seen})) {
        ++swaps[0];
      }
      strings.set("brief:" + next, "", {.ttl = 1ms});
    }
  };
  const Child steady(write);
  const int rounds = is_soak() ? 3000 : 40;
  for (int round = 0; round < rounds; ++round) {
    const Child victim(write);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    victim.pause();
    for (const std::int64_t goal = swaps[0] + 1000; swaps[0] < goal;) {
      const auto pair = strings.get_all(std::array<std::string_view, 2>{"left", "right"});
      ASSERT_EQ(pair[0], pair[1]);
      const std::int64_t first = std::stoll(strings.get("left").value());
      ASSERT_GE(std::stoll(strings.get("right").value()), first);
      std::this_thread::yield();
    }
    if (round % 2 == 0) victim.resume(), std::this_thread::sleep_for(100us);
    if (round % 20 == 0) expect_no_fault();
  }
  steady.pause();
  const std::int64_t unreported = std::stoll(strings.get("left").value()) - swaps[0];
  EXPECT_TRUE(unreported >= 0 && unreported <= rounds + 1) << unreported;
  for (int other = 0; other < 3000; ++other) ASSERT_EQ(strings.get(std::to_string(other)), "kept");
}

TEST_F(StringsTest, RivalWritersShareOneSpareWhileAViewHoldsTheLast) {
  const std::string value(100 * kib, 'x');
  const auto write = [&] {
    for (int step = 0; step < 1500; ++step) strings.set(std::to_string(step % 100), value);
  };
  write();
  const PinnedString view = strings.view("0");
  Child first(write);
  Child second(write);
  write();
  EXPECT_TRUE(first.succeeds() && second.succeeds());
  expect_no_fault();
}

TEST_F(StringsTest, ABusyCounterStarvesNeitherALargeValueNorManyNewNames) {
  const Child counter([&] {
    for (;;) strings.increment("n");
  });
  const std::string large = make_payload(1, 8 * mib);
  std::vector<std::string> names;
  std::vector<Field> many;
  names.reserve(5000);
  while (names.size() < 5000)
    many.push_back({names.emplace_back(std::to_string(names.size())), ""});
  many.push_back({"n", "0"});
  for (int round = 0; round < 3; ++round) {
    strings.set("large", large);
    EXPECT_TRUE(strings.take("large") == large);
    strings.set_all(many);
    strings.set_all(std::span(many).first(names.size()), {.deadline = Deadline()});
    EXPECT_LE(strings.size(), 1U);
  }
}

}  // namespace
}  // namespace shmq::test
