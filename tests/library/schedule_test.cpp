// Scheduled entries. Nothing here depends on how soon a thing happens, only on what cannot happen
// sooner.
#include <poll.h>

#include <random>
#include <set>
#include <thread>

#include "format/stream_file.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

Time wall_time() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

class ScheduleTest : public StoreTest {
 protected:
  template <class When>
  ScheduleTicket schedule(std::uint64_t key, When when) const {
    return stream.schedule(Message::raw(make_payload(key, 64)), when);
  }

  Stream stream = store.stream("s");
};

TEST_F(ScheduleTest, EntriesComeInTheOrderOfTheirTimesAndNoneEarly) {
  const Time start = wall_time() + 50ms;
  schedule(2, start + 40ms);
  schedule(0, start);
  schedule(1, start);
  schedule(9, 168h);
  Reader reader = stream.reader();
  for (const std::uint64_t key : run_of(0, 3)) {
    const Batch batch = reader.read({.count = 1, .block = patience});
    EXPECT_GE(wall_time(), key == 2 ? start + 40ms : start);
    ASSERT_EQ(keys(batch), run_of(key, 1));
    EXPECT_TRUE(batch[0].is_raw());
  }
  EXPECT_EQ(stream.length(), 3U);
}

TEST_F(ScheduleTest, EveryKindOfReadDeliversWhatADeadProcessScheduled) {
  const std::vector<std::function<std::size_t(const Stream&)>> reads{
      [](const Stream& of) { return of.length(); },
      [](const Stream& of) { return of.range().size(); },
      [](const Stream& of) { return of.reader().read().size(); },
      [](const Stream& of) { return of.group("g").consumer("c").read().size(); }};
  for (const auto& read : reads) {
    Child maker([&] { store.stream("t").schedule({{"to", "42"}}, 2ms), stop_here(); });
    maker.await_pause();
    maker.kill();
    std::this_thread::sleep_for(5ms);
    const Stream opened = attach().stream("t");
    EXPECT_EQ(read(opened), 1U);
    const Batch batch = opened.range();
    EXPECT_EQ(std::vector<Field>(batch[0].begin(), batch[0].end()),
              (std::vector<Field>{{"to", "42"}}));
    opened.destroy();
  }
}

TEST_F(ScheduleTest, SleepersAndEventLoopsLearnOfANearerTime) {
  schedule(9, 1h);
  Child sleeper([&] {
    EXPECT_EQ(keys(stream.group("g").consumer("c").read({.block = patience})), run_of(0, 1));
  });
  sleeper.await_sleep();
  schedule(0, 10ms);
  EXPECT_TRUE(sleeper.succeeds());

  Reader reader = stream.reader(Start::now());
  Selector selector;
  selector.add(reader);
  pollfd watched{selector.descriptor(), POLLIN, 0};
  EXPECT_TRUE(selector.wait({}).empty());
  schedule(1, 10ms);
  while (selector.wait({}).empty()) ASSERT_EQ(::poll(&watched, 1, 60'000), 1);
  EXPECT_EQ(keys(reader.read()), run_of(1, 1));
}

TEST_F(ScheduleTest, CancelSaysWhetherItStoppedTheEntry) {
  const ScheduleTicket soon = schedule(0, 0ms);
  for (const Duration delay : {Duration(1min), Duration(1h), Duration(100h)}) {
    const ScheduleTicket later = schedule(1, delay);
    EXPECT_TRUE(attach().stream("s").cancel(later));
    EXPECT_FALSE(stream.cancel(later));
  }
  EXPECT_TRUE(stream.cancel(schedule(2, Time())));
  EXPECT_EQ(keys(stream.range()), run_of(0, 1));
  EXPECT_FALSE(stream.cancel(soon));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { store.stream("other").cancel(soon); },
                         {"not from"}));
}

TEST_F(ScheduleTest, DueEntriesWaitWhileTheStreamIsFull) {
  stream = store.stream("small", {16 * kib, Policy::keep_all});
  schedule(1000, 20ms);
  schedule(1001, 20ms);
  const std::uint64_t count = fill(stream);
  std::this_thread::sleep_for(25ms);
  EXPECT_EQ(stream.length(), count);
  stream.trim_to_length(0);
  EXPECT_TRUE(eventually([&] { return stream.length() == 2; }));
  EXPECT_EQ(keys(stream.range()), run_of(1000, 2));
  EXPECT_EQ(Observer::open(path.native()).store().background_failures, 0U);
}

TEST_F(ScheduleTest, AnEntryThatNoLongerFitsHoldsUpNoOtherAndComesOnceItDoes) {
  stream.schedule(Message::raw(make_payload(1, mib)), Time());
  schedule(0, Time());
  stream.set_capacity(mib);
  EXPECT_EQ(keys(stream.range()), run_of(0, 1));
  stream.set_capacity(16 * mib);
  EXPECT_TRUE(eventually([&] { return stream.length() == 2; }));
}

TEST_F(ScheduleTest, ASnapshotKeepsWhatWaitsAndItsTickets) {
  schedule(0, 0ms);
  EXPECT_EQ(stream.length(), 1U);
  schedule(1, 0ms);
  const Time later = wall_time() + 5h;
  const ScheduleTicket ticket = schedule(2, later);
  const std::string copy = (scratch.path() / "copy").native();
  save_snapshot(path.native(), scratch.path() / "file");
  load_snapshot(copy, scratch.path() / "file");

  const Stream loaded = Store::open(copy).stream("s");
  EXPECT_EQ(keys(loaded.range()), run_of(0, 2));
  const KeyView view = Observer::open(copy).key("s").value();
  EXPECT_EQ(view.scheduled, 1U);
  EXPECT_EQ(view.next_scheduled, later);
  EXPECT_TRUE(loaded.cancel(ticket));
}

TEST_F(ScheduleTest, LoadingBesideTheRenamedOriginalGivesEachItsOwnEntries) {
  const ScheduleTicket ticket = schedule(1, 1h);
  schedule(0, Time());
  save_snapshot(path.native(), scratch.path() / "file");
  store.rename("s", "t");
  for (const bool replace : {false, true})
    load_snapshot(path.native(), scratch.path() / "file", {.replace = replace});
  EXPECT_EQ(store.stream_names().size(), 6U);
  for (const char* name : {"s", "t"}) {
    EXPECT_EQ(keys(store.stream(name).range()), run_of(0, 1));
    EXPECT_TRUE(store.stream(name).cancel(ticket));
  }
}

TEST_F(ScheduleTest, TheEntriesOfAStreamThatHasExpiredInASnapshotAreNotLoaded) {
  schedule(0, 1h);
  store.keys().expire("s", 300ms);
  save_snapshot(path.native(), scratch.path() / "file");
  EXPECT_TRUE(eventually([&] { return !store.find_stream("s"); }));
  load_snapshot(path.native(), scratch.path() / "file");
  EXPECT_EQ(store.stream_names(), std::vector<std::string>());
}

TEST_F(ScheduleTest, EntriesAndTicketsFollowARename) {
  schedule(0, Time());
  const ScheduleTicket ticket = schedule(1, 100h);
  store.stream("t").schedule({{"of", "the replaced stream"}}, Time());
  store.rename("s", "t");
  EXPECT_EQ(store.stream("s").length(), 0U);
  EXPECT_EQ(keys(store.stream("t").range()), run_of(0, 1));
  EXPECT_TRUE(store.stream("t").cancel(ticket));
  store.destroy_stream("t");
  EXPECT_EQ(store.stream_names(), std::vector<std::string>{"s"});
}

TEST_F(ScheduleTest, EntriesEndWithTheirStreamHoweverItEnds) {
  const shmq::Keys names = store.keys();
  const std::vector<std::function<void()>> ends{
      [&] { stream.destroy(); },
      [&] { names.remove("s"); },
      [&] { names.set("s", "text", {.replace_any_type = true}); },
      [&] { names.set("text", "text"), store.rename("text", "s"); },
      [&] { store.stream("t"), store.rename("t", "s"); },
      [&] {
        names.expire("s", 1ms), std::this_thread::sleep_for(5ms), static_cast<void>(attach());
      }};
  for (const auto& end : ends) {
    schedule(0, Time());
    schedule(1, 100h);
    end();
    for (const std::string& name : store.stream_names()) EXPECT_EQ(name, "s");
    names.remove("s");
    stream = store.stream("s");
    EXPECT_EQ(stream.length(), 0U);
  }
}

TEST_F(ScheduleTest, DeletingADamagedStreamDeletesItsEntriesAndDeletingACopyDoesNot) {
  schedule(0, 1h);
  std::filesystem::copy_file(path / "s.stream", path / "copy.stream");
  EXPECT_TRUE(attach().destroy_stream("copy"));
  EXPECT_EQ(store.stream_names().size(), 2U);
  write_word(path / "s.stream", offsetof(format::StreamHeader, tail), UINT64_MAX);
  EXPECT_TRUE(attach().destroy_stream("s"));
  EXPECT_EQ(store.stream_names(), std::vector<std::string>());
}

TEST_F(ScheduleTest, ACompanionHasItsStreamsCapacityAndNoScheduleOfItsOwn) {
  schedule(0, 1s);
  stream.set_capacity(2 * stream.info().capacity);
  schedule(1, 1s);
  const Stream companion = store.stream(companion_name(store, "s", ":scheduled"));
  EXPECT_EQ(companion.info().capacity, stream.info().capacity);
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] {
                           companion.schedule({{"a", "b"}}, 1s);
                         },
                         {"serves another stream"}));
}

TEST_F(ScheduleTest, AReadDeliversLittleMoreOfABacklogThanItWantsAndKeepsTheOrder) {
  constexpr std::uint64_t total = 20'000;
  std::vector<std::uint64_t> order = run_of(0, total);
  std::ranges::shuffle(order, std::minstd_rand());
  const Time start = wall_time() - 1h;
  for (const std::uint64_t key : order) schedule(key, start + std::chrono::milliseconds(key));
  const auto waiting = [&] { return Observer::open(path.native()).key("s").value().scheduled; };
  // Each process begins with the hints that the last has left.
  for (std::uint64_t round = 1; round <= 5; ++round) {
    const Batch batch = attach().stream("s").reader(Start::oldest()).read({.count = 1});
    EXPECT_EQ(keys(batch), run_of(0, 1));
    EXPECT_EQ(waiting(), total - 64 * round);
  }
  EXPECT_EQ(stream.group("g").consumer("c").read({.count = 1000}).size(), 1000U);
  EXPECT_EQ(waiting(), total - 1320);
  EXPECT_EQ(keys(stream.range()), run_of(0, total));
}

TEST_F(ScheduleTest, OnlyARangeThatCouldIncludeABacklogDeliversAllOfIt) {
  constexpr std::uint64_t total = 1000;
  const Id ahead{static_cast<std::uint64_t>((wall_time() + 1h).time_since_epoch().count()), 0};
  stream.add(Message::raw(make_payload(total, 64)), {.id = ahead});
  for (const std::uint64_t key : run_of(0, total)) schedule(key, Time());
  const auto waiting = [&] { return Observer::open(path.native()).key("s").value().scheduled; };

  EXPECT_EQ(keys(stream.range({ahead, ahead})), run_of(total, 1));
  EXPECT_EQ(keys(stream.reverse_range({.last = ahead, .count = 1})), run_of(total, 1));
  EXPECT_TRUE(stream.reverse_range({.count = 0}).empty());
  EXPECT_EQ(waiting(), total - 3 * 64);
  EXPECT_EQ(keys(stream.reverse_range({.count = 1})), run_of(total - 1, 1));
  EXPECT_EQ(waiting(), 0U);
}

TEST_F(ScheduleTest, ARangeThatEndsInThePastLeavesABacklogAlone) {
  for (const std::uint64_t key : run_of(0, 1000)) schedule(key, Time());
  EXPECT_TRUE(stream.range({.last = {1000, 0}}).empty());
  EXPECT_EQ(Observer::open(path.native()).key("s").value().scheduled, 1000U - 64);
}

TEST_F(ScheduleTest, WhatCouldNeverBeAddedIsRefusedAtOnce) {
  stream.set_capacity(16 * kib);
  EXPECT_TRUE(fails_with(Errc::too_large,
                         [&] { stream.schedule(Message::raw(std::string(9000, 'x')), 1s); }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { stream.schedule(std::vector<Field>(), 1s); },
                         {"field"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { schedule(0, Time::max()); }, {"year"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { stream.cancel({{1, 1}, 9}); }, {"ticket"}));
}

TEST_F(ScheduleTest, ShortWaitsAmongLongOnesLeaveNoMemoryBehind) {
  Consumer consumer = stream.group("g").consumer("c");
  for (const std::uint64_t key : run_of(0, 30'000)) {
    schedule(key, key % 100 == 0 ? Duration(168h) : Duration(0ms));
    if (key % 500 == 0) consumer.read_no_ack({.count = all});
  }
  EXPECT_EQ(stream.length(), 29'700U);
  EXPECT_LT(store.stream(companion_name(store, "s", ":scheduled")).info().memory_bytes, 512 * kib);
}

TEST_F(ScheduleTest, ReadersThatAreKilledAtRandomDeliverEachEntryOnce) {
  constexpr std::uint64_t total = 10'000;
  std::array<std::optional<Child>, 3> readers;
  const auto start = [&](std::optional<Child>& child) {
    child.emplace([&] {
      for (Reader reader = stream.reader(Start::now());;) reader.read({.block = patience});
    });
  };
  std::ranges::for_each(readers, start);
  std::minstd_rand random;
  std::multiset<std::uint64_t> expected;
  for (const std::uint64_t key : run_of(0, total)) {
    const ScheduleTicket ticket =
        schedule(key, std::chrono::milliseconds(random() % 4 * (random() % 5)));
    if (key % 3 != 0 || !stream.cancel(ticket)) expected.insert(key);
    if (key % 100 == 0) start(readers.at(random() % readers.size()));
  }
  EXPECT_TRUE(
      eventually([&] { return Observer::open(path.native()).key("s").value().scheduled == 0; }));
  const std::vector<std::uint64_t> delivered = keys(stream.range());
  EXPECT_EQ(std::multiset(delivered.begin(), delivered.end()), expected);
}

}  // namespace
}  // namespace shmq::test
