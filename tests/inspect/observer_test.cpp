// The observer is compared with what peers see, at rest and under load, and then shown damage.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>

#include <shmq/maintenance.hpp>
#include <shmq/worker.hpp>

#include "format/segment.hpp"
#include "format/stream_file.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;
using State = ConsumerView::State;
using Condition = KeyView::Condition;

int rounds(int usual) { return std::getenv("SHMQ_SOAK") != nullptr ? 10 * usual : usual; }

std::string content_of(const fs::path& file) {
  std::string bytes(fs::file_size(file), '\0');
  std::ifstream(file).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

void overwrite(const fs::path& file, std::uint64_t offset, std::string_view bytes) {
  std::fstream(file).seekp(static_cast<std::streamoff>(offset)) << bytes;
}

/// The offset of the record that add_keyed() made.
std::uint64_t record_of(const fs::path& file, std::uint64_t key) {
  return content_of(file).find(make_payload(key, 64)) - sizeof(format::RecordHeader);
}

/// Each file's bytes and blocks.
std::map<fs::path, std::pair<std::size_t, blkcnt_t>> fingerprint(const fs::path& store) {
  std::map<fs::path, std::pair<std::size_t, blkcnt_t>> files;
  for (const fs::path& file : fs::directory_iterator(store)) {
    struct stat status {};
    ::stat(file.c_str(), &status);
    files[file] = {std::hash<std::string>()(content_of(file)), status.st_blocks};
  }
  return files;
}

std::string faults_of(const Observer& observer) {
  std::string text;
  for (const Finding& finding : observer.check()) {
    if (finding.severity == Finding::Severity::fault)
      text += finding.file + ": " + finding.problem + '\n';
  }
  return text;
}

std::vector<std::uint64_t> read_all(const Observer& observer, const TailOptions& options = {}) {
  std::vector<std::uint64_t> found;
  for (Tail tail = observer.tail("s", options).value(); !tail.has_ended();) {
    for (const Entry& entry : tail.read().entries) found.push_back(key_of(entry.payload()).value());
  }
  return found;
}

class Observing : public StoreTest {
 protected:
  [[nodiscard]] KeyView view(std::string_view name = "s") const {
    return observer.key(name).value();
  }

  void expect_group_agrees(const Group& group, const GroupView& seen) const {
    const PendingSummary pending = group.pending_summary();
    EXPECT_EQ(seen.lag, group.lag());
    EXPECT_EQ(seen.last_delivered_id, group.info().last_delivered_id);
    EXPECT_EQ(seen.missed, group.info().missed);
    EXPECT_EQ(seen.dropped, group.info().dropped);
    ASSERT_EQ(seen.pending, pending.count);
    if (pending.count != 0) {
      EXPECT_EQ(seen.oldest_pending->id, group.pending({.count = 1}).front().id);
    }
    const std::vector<ConsumerInfo> consumers = group.consumers();
    ASSERT_EQ(seen.consumers.size(), consumers.size());
    for (std::size_t index = 0; index < consumers.size(); ++index) {
      EXPECT_EQ(seen.consumers[index].name, consumers[index].name);
      EXPECT_EQ(seen.consumers[index].pending, consumers[index].pending);
    }
  }

  void expect_agrees(const Stream& stream) const {
    const KeyView seen = view();
    ASSERT_EQ(seen.fault, "");
    EXPECT_EQ(faults_of(observer), "");
    const std::vector<std::uint64_t> copied = read_all(observer);
    const StreamInfo info = stream.info();
    const Batch all = stream.range();
    EXPECT_EQ(copied, keys(all));
    EXPECT_EQ(std::tie(seen.length, seen.last_id, seen.used_bytes),
              std::tie(info.length, info.last_id, info.used_bytes));
    EXPECT_EQ(seen.first_id, all.empty() ? std::nullopt : std::optional(all.front().id()));
    ASSERT_EQ(seen.groups.size(), stream.group_names().size());
    for (const GroupView& group : seen.groups) expect_group_agrees(stream.group(group.name), group);
  }

  Observer observer = Observer::open(path.native());
};

void act_at_random(const Stream& stream, std::mt19937& random, std::uint64_t& next_key) {
  const auto below = [&](std::size_t limit) { return random() % limit; };
  const Group group = stream.group(below(2) == 0 ? "a" : "b");
  const std::string name = "c" + std::to_string(below(3));
  std::vector<Id> some = ids(stream.range());
  std::erase_if(some, [&, odds = below(20) + 1](Id) { return below(odds) != 0; });
  const std::size_t choice = below(40);
  if (choice < 12) {
    for (std::size_t left = below(150); left != 0; --left)
      add_keyed(stream, next_key++, 16 + below(200));
  } else if (choice < 15) {
    const std::string one = make_payload(next_key++, 40);
    const std::string two = make_payload(next_key++, 90);
    stream.add_batch(std::array{Message::raw(one), Message::raw(two)}, {.token = {"p", one}});
  } else if (choice < 24) {
    static_cast<void>(group.consumer(name).read({.count = below(300) + 1}));
  } else if (choice < 32) {
    group.ack(some);
  } else if (choice == 32) {
    group.consumer(name).claim(some, {}, {.force = below(2) == 0});
  } else if (choice == 33) {
    group.release(some);
  } else if (choice == 34) {
    group.delete_consumer(name);
  } else if (choice == 35) {
    group.seek(some.empty() ? Start::now() : Start::after(some[below(some.size())]));
  } else if (choice == 36) {
    stream.trim_to_length(below(400));
  } else if (choice == 37) {
    stream.destroy_group(group.name());
  } else {
    stream.remove(some);
  }
}

TEST_F(Observing, AgreesWithPeersAfterAnyHistory) {
  for (int seed = 0; seed < rounds(12) && !HasFailure(); ++seed) {
    const Stream stream = store.stream("s", {.capacity = 128 * kib, .policy = Policy::drop_oldest});
    std::mt19937 random(static_cast<unsigned>(seed));
    std::uint64_t next_key = 0;
    for (int step = 0; step < 250 && !HasFailure(); ++step) {
      SCOPED_TRACE("seed " + std::to_string(seed) + ", step " + std::to_string(step));
      act_at_random(stream, random, next_key);
      expect_agrees(stream);
    }
    stream.destroy();
  }
}

TEST_F(Observing, SeesListsStringsAndExpiry) {
  List list = store.list("list");
  for (int count = 0; count < 2000; ++count)
    list.push(count % 3 == 0 ? Side::left : Side::right, "element");
  static_cast<void>(list.pop_batch(Side::left, {.count = 900}));
  List emptied = store.list("emptied");
  emptied.push(Side::left, "x");
  emptied.pop(Side::left);
  const Keys names = store.keys();
  names.set("string", "old");
  names.set("string", "newer", {.ttl = 1h});
  names.set("removed", "x");
  names.remove("removed");
  store.stream("expired");
  names.expire("expired", 20ms);
  names.set("expired string", "x", {.ttl = 20ms});
  const Subscriber subscriber = store.subscriber();

  ASSERT_TRUE(eventually([&] { return observer.keys().size() == 2; }));
  EXPECT_EQ(view("list").length, 1100U);
  EXPECT_EQ(view("list").popped, 900U);
  EXPECT_EQ(view("list").hold.cause, Hold::Cause::elements);
  EXPECT_EQ(view("string").length, 5U);
  EXPECT_EQ(view("string").deadline, names.expiry("string").deadline);
  EXPECT_EQ(observer.store().subscribers, 1U);
  EXPECT_EQ(faults_of(observer), "");
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { static_cast<void>(observer.tail("list")); }));
}

TEST_F(Observing, TellsWhoIsDeadAsleepOrBlockedAndWhy) {
  const Stream stream = store.stream("s", {.capacity = 64 * kib});
  const Group group = stream.group("g");
  group.create_consumer("unused");
  const std::uint64_t count = fill(stream);
  const auto hold_all = [&](const char* name, std::size_t most) {
    Consumer consumer = attach().stream("s").group("g").consumer(name);
    static_cast<void>(consumer.read({.count = most}));
    return consumer;
  };
  EXPECT_TRUE(view().is_full);
  EXPECT_EQ(view().hold.cause, Hold::Cause::unread);
  Child dead([&] { hold_all("dead", 10); });
  const pid_t dead_pid = dead.pid();
  ASSERT_TRUE(dead.succeeds());
  const Consumer alive = hold_all("alive", all);
  const Child asleep([&] { static_cast<void>(hold_all("asleep", 1).read({.block = forever})); });
  const Child writer([&] { add_keyed(attach().stream("s"), 0, 64, {.block = forever}); });

  KeyView seen;
  ASSERT_TRUE(eventually([&] {
    seen = view();
    return !seen.blocked_writers.empty() && !seen.sleeping_readers.empty();
  }));
  EXPECT_EQ(seen.blocked_writers, std::vector{static_cast<ProcessId>(writer.pid())});
  EXPECT_EQ(seen.hold.cause, Hold::Cause::pending);
  EXPECT_EQ(seen.groups[0].oldest_pending->consumer, "dead");
  std::vector<std::tuple<State, pid_t, std::uint64_t>> consumers;
  for (const ConsumerView& one : seen.groups[0].consumers)
    consumers.emplace_back(one.state, one.process, one.pending);
  EXPECT_EQ(consumers, (decltype(consumers){{State::alive, ::getpid(), count - 10},
                                            {State::asleep, asleep.pid(), 0},
                                            {State::dead, dead_pid, 10},
                                            {State::unused, 0, 0}}));
}

TEST_F(Observing, NamesTheProcessThatPinsRetiredSegments) {
  const Stream stream = store.stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  add_keyed(stream, 0);
  const Batch held = stream.range();
  for (std::uint64_t key = 1; key < 2000; ++key) add_keyed(stream, key);
  const KeyView seen = view();
  const auto pinned =
      std::ranges::find(seen.segments, SegmentView::State::pinned, &SegmentView::state);
  ASSERT_NE(pinned, seen.segments.end());
  EXPECT_EQ(pinned->pinned_by, std::vector{static_cast<ProcessId>(::getpid())});
  EXPECT_FALSE(seen.is_full);
}

TEST_F(Observing, ChangesNoByteAndNoPageAndNeedsOnlyToRead) {
  const Stream stream = store.stream("s", {.capacity = mib});
  fill(stream);
  static_cast<void>(stream.group("g").consumer("c").read());
  stream.trim_to_length(100);
  store.keys().set("string", "x");
  const auto look = [&] {
    const Observer other = Observer::open(path.native());
    EXPECT_EQ(other.keys(Detail::segments).size(), 2U);
    EXPECT_EQ(read_all(other).size(), 100U);
    EXPECT_EQ(faults_of(other), "");
    EXPECT_EQ(other.store().peers.size(), 1U);
  };
  const auto before = fingerprint(path);
  look();
  EXPECT_EQ(fingerprint(path), before);
  EXPECT_EQ(Observer::find_stores(scratch.path()), std::vector{path});
  EXPECT_THROW(Observer::open((scratch.path() / "absent").native()), Error);
  EXPECT_FALSE(fs::exists(scratch.path() / "absent"));

  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  set_store_access(path.native(), {.mode = 0644});
  fs::permissions(scratch.path(), fs::perms(0755));
  EXPECT_TRUE(Child([&] {
                ASSERT_EQ(::setgid(65534) | ::setuid(65534), 0);
                look();
              }).succeeds());
}

TEST_F(Observing, TailStartsWhereItIsToldAndReportsDeletion) {
  const Stream stream = store.stream("s");
  for (std::uint64_t key = 0; key < 1000; ++key) add_keyed(stream, key, 64, {.id = Id{key + 1, 0}});
  stream.remove(Id{999, 0});
  EXPECT_EQ(read_all(observer, {.last = 3}), (std::vector<std::uint64_t>{996, 997, 999}));
  EXPECT_EQ(read_all(observer, {.after = {500, 0}}).front(), 500U);
  EXPECT_EQ(read_all(observer, {.after = {5000, 0}}).size(), 0U);
  Tail tail = observer.tail("s", {.last = 0, .follows = true}).value();
  EXPECT_TRUE(tail.read({.block = 2ms}).entries.empty());
  const Id id = stream.add({{"a", "b"}});
  EXPECT_EQ(tail.read().entries[0].id(), id);
  stream.destroy();
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { tail.read({.block = patience}); }));
}

TEST_F(Observing, TailReportsAStartThatHasGone) {
  const Stream stream = store.stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  for (std::uint64_t key = 0; key < 5000; ++key) add_keyed(stream, key, 64, {.id = Id{key + 1, 0}});
  const std::uint64_t gone = 5000 - stream.length();
  const auto missed_from = [&](const TailOptions& options) {
    Tail tail = observer.tail("s", options).value();
    const Tail::Page page = tail.read();
    return std::pair(page.missed, page.missed_is_upper_bound);
  };
  EXPECT_EQ(missed_from({.after = {100, 0}}), std::pair(gone, true));
  EXPECT_EQ(missed_from({.after = {gone, 0}}), std::pair(0UL, false));
  EXPECT_EQ(missed_from({.after = {100, 0}, .last = 10}), std::pair(0UL, false));
  EXPECT_EQ(missed_from({}), std::pair(0UL, false));
  stream.trim_to_length(1);
  EXPECT_EQ(missed_from({.after = {4996, 0}}), std::pair(3UL, false));
}

TEST_F(Observing, TailPassesAGapBeforeAnEmptySegment) {
  const Stream stream = store.stream("s");
  stream.add({{"a", "b"}}, {.id = Id{1, 0}});
  stream.set_last_id({5, 0});
  stream.remove(stream.add({{"a", "b"}}, {.id = Id{6, 0}}));
  stream.set_last_id({9, 0});
  stream.set_last_id({10, 0});
  Tail tail = observer.tail("s", {.follows = true}).value();
  EXPECT_EQ(tail.read().entries.size(), 1U);
  EXPECT_TRUE(tail.read().entries.empty());
}

TEST_F(Observing, NeverMisreadsAStreamThatIsBeingOverwritten) {
  const Stream stream = store.stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  Tail tail = observer.tail("s", {.follows = true}).value();
  const Child writer([&] {
    Consumer consumer = stream.group("g").consumer("c");
    List list = store.list("list");
    for (std::uint64_t key = 0;; ++key) {
      add_keyed(stream, key, 16 + key % 300);
      if (key % 100 != 0) continue;
      stream.group("g").ack(ids(consumer.read({.count = 200})));
      list.push(Side::left, "x");
      if (key % 300 == 0) static_cast<void>(list.pop_batch(Side::right, {.count = 2}));
      store.keys().set(std::to_string(key % 700), std::string(key % 5000, 'x'));
      if (key % 7000 == 0) stream.trim_to_length(0);
    }
  });
  std::uint64_t next = 0;
  std::uint64_t missed = 0;
  for (int round = 0; round < rounds(1500) || missed == 0; ++round) {
    const Tail::Page page = tail.read({.block = patience});
    missed += page.missed;
    next += page.missed;
    for (const Entry& entry : page.entries) ASSERT_EQ(key_of(entry.payload()), next++);
    if (round % 5 != 0) continue;
    for (const KeyView& key : observer.keys(Detail::segments)) ASSERT_EQ(key.fault, "");
    ASSERT_EQ(faults_of(observer), "");
  }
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
