// Strings, the one namespace, expiry and key events.
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "faults/campaign.hpp"
#include "format/strings_file.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;
using Texts = std::vector<std::string>;

std::string numbered(std::size_t number) { return "key:" + std::to_string(number); }

Deadline wall_now() { return std::chrono::floor<milliseconds>(std::chrono::system_clock::now()); }

// Without touching the store.
void outlast(Deadline deadline) { std::this_thread::sleep_until(deadline + 2ms); }

std::uint64_t memory_of(const fs::path& file) {
  struct stat status {};
  return ::stat(file.c_str(), &status) == 0 ? static_cast<std::uint64_t>(status.st_blocks) * 512
                                            : 0;
}

class KeysTest : public StoreTest {
 protected:
  void set_many(std::size_t count, const SetOptions& options = {}) const {
    for (std::size_t number = 0; number < count; ++number) {
      keys.set(numbered(number), std::to_string(number), options);
    }
  }

  [[nodiscard]] std::uint64_t string_memory() const {
    std::uint64_t bytes = memory_of(path / "strings");
    for (const fs::path& table : tables_in(path)) bytes += memory_of(table);
    return bytes;
  }

  Subscriber listen(std::string_view letters, std::string_view pattern = "__keyevent@0__:*") const {
    keys.set_events(letters);
    Subscriber subscriber = attach().subscriber();
    subscriber.subscribe_pattern(pattern);
    return subscriber;
  }

  // Each as the end of its channel, and its payload.
  static Texts heard(Subscriber& subscriber, Duration block = {}) {
    Texts events;
    for (const Publication message : subscriber.receive({.count = all, .block = block})) {
      events.push_back(std::string(message.channel.substr(15)) + " " +
                       std::string(message.payload));
    }
    return events;
  }

  Keys keys = store.keys();
};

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

TEST_F(KeysTest, DamageToTheStringsIsReportedAndClearingMendsIt) {
  keys.set("name", "precious");
  damage_in_file(only_table_in(path), "precious");
  EXPECT_TRUE(
      fails_with(Errc::corrupt, [&] { static_cast<void>(keys.get("name")); }, {"checksum"}));
  fs::resize_file(only_table_in(path), 4 * kib);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { attach().keys().set("other", ""); }));
  attach().keys().clear();
  EXPECT_TRUE(keys.set("name", "v", {.only_if = SetIf::absent}));

  write_word(path / "strings", 0, 'x');
  EXPECT_TRUE(fails_with(Errc::foreign_file, [&] { attach().keys().set("other", ""); }));
  attach().keys().clear();
  EXPECT_EQ(files_in(path), Texts{"store"});
  EXPECT_TRUE(eventually([&] { return !keys.exists("name"); }));
}

TEST_F(KeysTest, AnImpossibleCountOfStringsIsReportedAsDamage) {
  keys.set("k", "v");
  // The first commit lies where the records begin. This is the third byte of its count.
  const format::KeyTableLayout layout{format::KeyTableLayout::min_buckets};
  write_word(only_table_in(path), layout.records() + offsetof(format::KeyCommit, totals) + 2,
             '\x7f');
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { static_cast<void>(keys.size()); }, {"totals"}));
}

TEST_F(KeysTest, RandomDamageGivesAnErrorAndNeverAWrongValue) {
  std::mt19937_64 random(choose_seed());
  const format::KeyTableLayout layout{format::KeyTableLayout::min_buckets};
  // The root's words; and the table's header, tree, index and records.
  const std::array<std::pair<std::size_t, std::size_t>, 5> parts{
      {{32, 240}, {32, 128}, {256, 600}, {layout.index(), 8192}, {layout.records(), 2240}}};
  for (int round = 0; round < (is_soak() ? 20'000 : 400); ++round) {
    const fs::path fresh = scratch.path() / "fresh";
    fs::remove_all(fresh);
    keys = Store::open(fresh.native()).keys();
    set_many(40, {.ttl = 1h});
    const std::size_t part = random() % parts.size();
    write_word(part == 0 ? fresh / "strings" : only_table_in(fresh),
               parts.at(part).first + random() % parts.at(part).second,
               static_cast<char>(random()));
    const Keys damaged = Store::open(fresh.native()).keys();
    for (std::size_t number = 0; number < 40; ++number) {
      try {
        const std::string right = std::to_string(number);
        ASSERT_EQ(damaged.get(numbered(number)).value_or(right), right);
        if (number % 2 == 0) damaged.remove(numbered(number));
        if (number % 8 == 1) damaged.set("large", std::string(40 * kib, 'x'), {.ttl = 1ms});
        if (number % 16 == 3) static_cast<void>(damaged.names().size() + damaged.size());
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), Errc::corrupt) << error.what();
      }
    }
  }
}

TEST_F(KeysTest, ClearingLeavesAStrangersFileAndSaysSo) {
  keys.set("k", "v");
  std::ofstream(path / "mine.stream") << "precious";
  EXPECT_TRUE(fails_with(Errc::foreign_file, [&] { keys.clear(); }, {"mine.stream"}));
  EXPECT_EQ(fs::file_size(path / "mine.stream"), 8U);
  EXPECT_FALSE(keys.exists("k"));
}

TEST_F(KeysTest, EventsAreOffUntilAChannelAndAClassAreChosen) {
  EXPECT_EQ(keys.events(), "");
  Subscriber subscriber = listen("", "*");
  for (const char* const letters : {"", "KE", "A", "KElt"}) {
    keys.set_events(letters);
    keys.set("k", "v");
    EXPECT_EQ(heard(subscriber), Texts{}) << letters;
  }
  keys.set_events("KEA");
  EXPECT_EQ(attach().keys().events(), "AKE");
  keys.set("new", "v");
  EXPECT_EQ(heard(subscriber), (Texts{"new set", "set new"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { keys.set_events("K?"); }, {"\"?\""}));
  keys.clear();
  EXPECT_EQ(heard(subscriber), Texts{});
  EXPECT_EQ(keys.events(), "AKE");
}

TEST_F(KeysTest, CallsOnKeysEmitRedissEvents) {
  Subscriber subscriber = listen("EAnocm");
  keys.set("k", "1", {.ttl = 1h});
  keys.increment("k");
  keys.persist("k");
  keys.expire("k", 0s);
  EXPECT_EQ(keys.get("k"), std::nullopt);
  store.stream("k");
  keys.set("k", "v", {.replace_any_type = true});
  EXPECT_EQ(heard(subscriber),
            (Texts{"new k", "set k", "expire k", "incrby k", "persist k", "del k", "keymiss k",
                   "new k", "overwritten k", "type_changed k", "set k"}));
}

TEST_F(KeysTest, CallsOnStreamsEmitRedissEventsAndOnlyForWhatChanged) {
  Subscriber subscriber = listen("Etg");
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  stream.add({{"a", "1"}}, {.max_length = 1});
  const Id id = stream.add({{"a", "2"}}, {.max_length = 1});
  Consumer consumer = group.consumer("c");
  EXPECT_EQ(heard(subscriber),
            (Texts{"xgroup-create s", "xadd s", "xadd s", "xtrim s", "xgroup-createconsumer s"}));

  consumer.ack(consumer.read());
  stream.group("g").create_consumer("c");
  stream.trim_to_length(1);
  group.delete_consumer("nobody");
  stream.destroy_group("none");
  EXPECT_FALSE(stream.try_add({{"a", "3"}}, {.id = id}));
  EXPECT_EQ(heard(subscriber), Texts{});

  for (int twice = 0; twice < 2; ++twice) stream.remove({&id, 1});
  stream.reserve(8).commit();
  stream.set_last_id(Id::max());
  group.seek(Start::oldest());
  group.delete_consumer("c");
  stream.destroy_group("g");
  for (int twice = 0; twice < 2; ++twice) stream.destroy();
  EXPECT_EQ(heard(subscriber), (Texts{"xdel s", "xadd s", "xsetid s", "xgroup-setid s",
                                      "xgroup-delconsumer s", "xgroup-destroy s", "del s"}));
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
