// Stores are damaged, and then checked and repaired.
#include <algorithm>
#include <fstream>
#include <map>
#include <random>

#include "format/segment.hpp"
#include "format/stream_file.hpp"
#include "inspect/fixture.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;
using Condition = KeyView::Condition;

void overwrite(const fs::path& file, std::uint64_t offset, std::string_view bytes) {
  std::fstream(file).seekp(static_cast<std::streamoff>(offset)) << bytes;
}

/// The offset of the record that add_keyed() made.
std::uint64_t record_of(const fs::path& file, std::uint64_t key) {
  return content_of(file).find(make_payload(key, 64)) - sizeof(format::RecordHeader);
}

/// A store that nobody has open, in memory or on a disk.
class Repairing : public ::testing::TestWithParam<bool> {
 protected:
  static constexpr std::uint64_t entries = 600;

  Repairing() {
    const Store store = open();
    const Stream stream = store.stream("s", {.capacity = mib});
    stream.set_policy(Policy::drop_oldest);
    for (std::uint64_t key = 0; key < entries; ++key)
      add_keyed(stream, key, 64, {.id = Id{key + 1, 0}});
    Consumer consumer = stream.group("g").consumer("c");
    const std::vector<Id> read = ids(consumer.read({.count = 100}));
    stream.group("g").ack(std::span(read).subspan(5));
    stream.group("g").release(std::span(read).first(1));
    List list = store.list("list");
    for (std::uint64_t key = 0; key < 6; ++key)
      list.push(key % 2 == 0 ? Side::left : Side::right, make_payload(key, 64));
    list.pop(Side::left);
    for (const char* name : {"one", "two", "three"})
      store.keys().set(name, std::string("value of ") + name);
    store.sync();
  }
  ~Repairing() override { fs::remove_all(path); }

  [[nodiscard]] Store open() const {
    return Store::open(path.native(), {.sync = SyncPolicy::never()});
  }
  [[nodiscard]] Observer observe() const { return Observer::open(path.native()); }
  void reboot() const {
    overwrite(path / "store", offsetof(format::StoreFile, durability), "another.");
  }

  /// Returns the losses that were announced.
  [[nodiscard]] std::string repair() const {
    const std::vector<Finding> findings = observe().check();
    repair_store(path.native(), findings);
    EXPECT_EQ(faults_of(observe()), "");
    std::string losses;
    for (const Finding& finding : findings) losses += finding.loss;
    return losses;
  }

  void expect_all_but(std::optional<std::uint64_t> lost) const {
    std::vector<std::uint64_t> expected = run_of(0, entries);
    std::erase(expected, lost);
    const Stream stream = open().stream("s", {.policy = Policy::keep_all});  // The setter prevails.
    EXPECT_EQ(keys(stream.range()), expected);
    EXPECT_EQ(stream.info().capacity, mib);
    EXPECT_EQ(stream.info().policy, Policy::drop_oldest);
  }

  ScratchDirectory scratch;
  fs::path path =
      GetParam() ? fs::path(SHMQ_DISK_DIR) / scratch.path().filename() : scratch.path() / "s";
  fs::path file = path / "s.stream";
};

TEST_P(Repairing, SavesAllButTheDamagedEntryAndKeepsGroups) {
  EXPECT_EQ(faults_of(observe()), "");
  overwrite(file, record_of(file, 300) + offsetof(format::RecordHeader, size), "\xff\xff\xff\x03");
  EXPECT_NE(faults_of(observe()).find("after 300-0"), std::string::npos);
  {
    const Store attached = open();
    EXPECT_TRUE(fails_with(Errc::in_use, [&] { static_cast<void>(repair()); }, {"process"}));
  }
  EXPECT_EQ(repair(), "1 entry");
  EXPECT_TRUE(fs::exists(path / "s.stream.damaged"));
  expect_all_but(300);
  const Group group = open().stream("s").group("g");
  EXPECT_EQ(group.pending_summary().count, 5U);
  EXPECT_EQ(group.consumer_names(), std::vector<std::string>{"c"});
  EXPECT_EQ(group.consumers()[0].pending, 4U);
  EXPECT_EQ(keys(group.consumer("c").read({.count = 1})), run_of(100, 1));
}

TEST_P(Repairing, KeepsRetryTimesConsumerTimesAndTheTokenWindow) {
  const TokenWindow window{.lifetime = 77s, .per_producer = 7};
  {
    const Stream stream = open().stream("s");
    stream.set_token_window(window);
    std::stop_source stop;
    Worker(stream.group("retrying"), [](const Entry&) { throw std::runtime_error("no"); },
           {.retry_delay = 1h,
            .max_retry_delay = 1h,
            .on_event = [&](const WorkerEvent&) { stop.request_stop(); }})
        .run(stop.get_token());
  }
  const auto retry_time = [&] {
    const Store attached = open();
    static_cast<void>(attached.stream("s"));  // On a disk, this recovers the new file.
    const GroupView group = observe().key("s").value().groups.at(1);
    EXPECT_EQ(group.retrying, 1U);
    return group.oldest_pending.value().retry_at;
  };
  const auto consumer_times = [&] {
    const ConsumerInfo consumer = open().stream("s").group("g").consumers().at(0);
    return std::pair(consumer.seen, consumer.active);
  };
  const std::optional<Time> due = retry_time();
  ASSERT_TRUE(due);
  const auto times = consumer_times();

  overwrite(file, record_of(file, 300) + offsetof(format::RecordHeader, size), "\xff\xff\xff\x03");
  EXPECT_EQ(repair(), "1 entry");
  EXPECT_EQ(retry_time(), due);
  EXPECT_EQ(consumer_times(), times);
  EXPECT_EQ(open().stream("s").token_info().window, window);
}

TEST_P(Repairing, KeepsAFramesAlignment) {
  open().stream("s").reserve(100, {.fields = {{"a", "b"}}, .align = 4096}).commit();
  overwrite(file, record_of(file, 300) + offsetof(format::RecordHeader, size), "\xff\xff\xff\x03");
  EXPECT_EQ(repair(), "1 entry");
  const Batch newest = open().stream("s").reverse_range({.count = 1});
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(newest[0].payload().data()) % 4096, 0U);
}

TEST_P(Repairing, KeepsDeadlinesAndTheTimersOfLogs) {
  const Time deadline = std::chrono::floor<std::chrono::seconds>(Time::clock::now()) + 1h;
  open().stream("has a timer");
  for (const char* name : {"s", "one", "has a timer"}) open().keys().expire_at(name, deadline);
  overwrite(file, record_of(file, 300) + offsetof(format::RecordHeader, size), "\xff\xff\xff\x03");
  damage_in_file(only_table_in(path), "value of two");
  static_cast<void>(repair());
  for (const char* name : {"s", "one"}) {
    EXPECT_TRUE(open().keys().exists(name));  // On a disk, this recovers the new file.
    EXPECT_EQ(observe().key(name).value().deadline, deadline);
  }
  EXPECT_NE(content_of(only_table_in(path)).find("has a timer"), std::string::npos);
}

TEST_P(Repairing, AnnouncesALostSegmentAndDestroysNoCopyOrStranger) {
  std::ofstream(path / "2024.journal") << "a diary, and not shmq's";
  overwrite(file, offsetof(format::StreamFront, slots) + offsetof(format::Slot, extent), "\xff");
  const std::string first_copy = content_of(file);
  EXPECT_NE(repair().find("unreadable segment"), std::string::npos);
  EXPECT_EQ(content_of(path / "2024.journal.damaged"), "a diary, and not shmq's");

  overwrite(file, record_of(file, 500) + offsetof(format::RecordHeader, size), "\xff\xff\xff\x03");
  EXPECT_TRUE(repair().starts_with("1 entry"));
  EXPECT_TRUE(content_of(path / "s.stream.damaged") == first_copy);
  open().keys().clear();
  EXPECT_TRUE(fails_with(Errc::in_use, [&] { remove_store(path.native(), RemoveIf::finished); },
                         {"a repair has kept"}));
}

TEST_P(Repairing, SavesListsAndStrings) {
  overwrite(path / "list.stream",
            record_of(path / "list.stream", 3) + offsetof(format::RecordHeader, index), "x");
  damage_in_file(only_table_in(path), "value of two");
  const std::string losses = repair();
  EXPECT_NE(losses.find("1 element"), std::string::npos) << losses;
  EXPECT_NE(losses.find("a string may be missing"), std::string::npos) << losses;
  EXPECT_EQ(keys(open().list("list").range()), (std::vector<std::uint64_t>{2, 0, 1, 5}));
  EXPECT_EQ(open().keys().names(), (std::vector<std::string>{"list", "one", "s", "three"}));
}

TEST_P(Repairing, AdoptsKeysWhoseStoreFileWasDeleted) {
  {
    const Stream survivor = open().stream("s");
    fs::remove(path / "store");
    EXPECT_EQ(observe().key("s")->condition, Condition::unreadable);
    EXPECT_TRUE(fails_with(Errc::in_use, [&] { static_cast<void>(repair()); }, {"old store"}));
    EXPECT_FALSE(fs::exists(path / "store"));
  }
  EXPECT_EQ(repair(), "");
  fs::remove(path / "store");
  static_cast<void>(open());  // As the next process to start would.
  EXPECT_EQ(repair(), "");
  overwrite(path / "store", offsetof(format::StoreFile, doorbell_limit), "huge");
  EXPECT_EQ(repair(), "");
  expect_all_but({});
  EXPECT_EQ(open().keys().get("two"), "value of two");
  EXPECT_EQ(open().list("list").length(), 5U);
  EXPECT_EQ(open().stream("s").group("g").pending_summary().count, 5U);
}

TEST_P(Repairing, TellsARebootFromDamageThatRecoveryRefuses) {
  if (!open().is_durable()) GTEST_SKIP() << "only a store on a disk has checksums";
  reboot();
  EXPECT_TRUE(observe().store().awaits_recovery);
  EXPECT_EQ(observe().key("s")->condition, Condition::awaits_recovery);
  EXPECT_EQ(faults_of(observe()), "");
  expect_all_but({});
  EXPECT_EQ(observe().key("s")->length, entries);
  EXPECT_EQ(observe().key("list")->condition, Condition::awaits_recovery);

  // An end that was never synced may be torn.
  const Id unsynced = add_keyed(open().stream("s"), entries);
  overwrite(file, record_of(file, entries) + 40, "torn");
  reboot();
  EXPECT_EQ(faults_of(observe()), "");
  EXPECT_LT(open().stream("s").last_id(), unsynced);

  overwrite(file, record_of(file, 300) + 40, "rot");
  EXPECT_NE(faults_of(observe()).find("checksum"), std::string::npos);
  reboot();
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { open().stream("s"); }));
  EXPECT_TRUE(repair().starts_with("1 entry; the place of group"));
  expect_all_but(300);
}

/// Overwrites a few words that are in use, or cuts the file short.
void damage(const fs::path& file, std::mt19937_64& random) {
  const std::string bytes = content_of(file);
  if (random() % 12 == 0)
    return fs::resize_file(file,
                           bytes.size() - random() % std::min<std::size_t>(bytes.size(), 100'000));
  std::map<std::size_t, std::vector<std::size_t>> used;  // By page, so that tables get their share.
  for (std::size_t at = 0; (at = bytes.find_first_not_of('\0', at)) != std::string::npos; at += 8) {
    at -= at % 8;
    used[at / 4096].push_back(at);
  }
  for (std::uint64_t left = 1 + random() % 3; left != 0; --left) {
    const auto& page =
        std::next(used.begin(),
                  static_cast<long>(random() % (random() % 2 == 0
                                                    ? used.size()
                                                    : std::min<std::size_t>(3, used.size()))))
            ->second;
    const std::size_t at = page[random() % page.size()] + random() % 8;
    overwrite(file, at, std::string(1, static_cast<char>(random() % 3 == 0 ? 0 : random())));
  }
}

TEST_P(Repairing, SurvivesAnyDamageAndLeavesAStoreThatWorks) {
  const auto restore = [&](const fs::path& from, const fs::path& to) {
    fs::remove_all(to);
    // NOLINTNEXTLINE(cert-env33-c): the standard library's copy would fill the holes.
    ASSERT_EQ(std::system(
                  ("cp -a --sparse=always '" + from.native() + "' '" + to.native() + "'").c_str()),
              0);
  };
  restore(path, scratch.path() / "original");
  for (int seed = 0; seed < rounds(GetParam() ? 36 : 150) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937_64 random(static_cast<unsigned>(seed));
    restore(scratch.path() / "original", path);
    const fs::path victim = seed % 12 == 0  ? path / "strings"
                            : seed % 6 == 0 ? only_table_in(path)
                            : seed % 6 == 1 ? path / "list.stream"
                                            : file;
    damage(victim, random);
    const std::vector<KeyView> seen = observe().keys(Detail::segments);
    const auto bystander = std::ranges::find(seen, victim == file ? "list" : "s", &KeyView::name);
    ASSERT_NE(bystander, seen.end());
    EXPECT_EQ(bystander->length, victim == file ? 5 : entries);

    repair_store(path.native(), observe().check());
    const std::string left = faults_of(observe());
    if (left.find("renamed") != std::string::npos || left.find("version") != std::string::npos)
      continue;
    EXPECT_EQ(left, "");
    EXPECT_NO_THROW({
      const Store store = open();
      for (const std::string& name : store.keys().names()) {
        if (store.keys().type(name) == KeyType::string) static_cast<void>(store.keys().get(name));
      }
      static_cast<void>(store.stream("s").range());
      static_cast<void>(store.stream("s").group("g").consumer("c").read({.count = all}));
      static_cast<void>(store.stream("s").group("g").pending_summary());
    });
  }
}

INSTANTIATE_TEST_SUITE_P(In, Repairing, ::testing::Bool(),
                         [](const auto& place) { return place.param ? "Disk" : "Memory"; });

}  // namespace
}  // namespace shmq::test
