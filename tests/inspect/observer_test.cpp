// The observer is compared with what peers see, at rest and under load.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <random>

#include "inspect/fixture.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;
using State = ConsumerView::State;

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

}  // namespace
}  // namespace shmq::test
