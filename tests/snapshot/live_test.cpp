// Saves and loads beside other processes, and ones that are killed.
#include <atomic>
#include <fstream>
#include <set>

#include "snapshot/sample.hpp"

namespace shmq::test {
namespace {

using Phase = SnapshotProgress::Phase;

class Live : public SnapshotTest {
 protected:
  /// Runs `act` at that report of the phase, counted from 0.
  static SnapshotOptions at_report(Phase phase, int number, const std::function<void()>& act) {
    return {.replace = true, .progress = [=](const SnapshotProgress& progress) mutable {
              EXPECT_LE(progress.done, progress.total);
              if (progress.phase == phase && number-- == 0) act();
            }};
  }
  /// The first block of the file ends within the first key, if that is large enough.
  void save_while(const std::function<void()>& act) const {
    save(at_report(Phase::saving, 0, act));
  }

  [[nodiscard]] Stream large_stream(std::string_view name,
                                    const StreamOptions& options = {}) const {
    Stream stream = store.stream(name, options);
    for (std::uint64_t key = 0; key < 1000; ++key) add_keyed(stream, key, kib);
    return stream;
  }
};

TEST_F(Live, StringsThatAreClearedAndSetAgainAreNotSavedTwice) {
  const Keys keys = store.keys();
  const auto set_all = [&] {
    for (int key = 0; key < 1000; ++key) keys.set(std::to_string(key), std::string(2 * kib, 'v'));
  };
  set_all();
  save_while([&] {
    keys.clear();
    set_all();
  });
  EXPECT_EQ(load().strings, 1000U);
  EXPECT_EQ(copy().keys().size(), 1000U);
}

// What the processes around one stream have done. An ack is announced before it is made.
struct Traffic {
  static constexpr std::uint64_t most = 1 << 24;

  SharedArray<std::atomic<std::uint64_t>> added{1};
  SharedArray<std::atomic<std::uint64_t>> held_from{1};  // Some of the next 500 get no ack.
  SharedArray<std::atomic<bool>> acked{most};
};

void consume_for_ever(const Group& group, const std::string& name, const Traffic& traffic) {
  Consumer consumer = group.consumer(name);
  for (std::uint64_t round = 0;; ++round) {
    // Some stay pending until any consumer claims them.
    const bool claims = round % 16 == 0;
    const Batch batch =
        claims ? consumer.claim_idle(2ms).entries : consumer.read({.count = 20, .block = 1ms});
    for (const Entry& entry : batch) {
      const std::uint64_t key = key_of(entry.payload()).value();
      if (key % 50 == 0 && (!claims || key - traffic.held_from[0] < 500)) continue;
      traffic.acked[key] = true;
      consumer.ack(entry.id());
    }
  }
}

TEST_F(Live, NoUnacknowledgedEntryIsLost) {
  const Stream stream = store.stream("s", {.capacity = mib});
  stream.set_token_window({600s, 10'000});
  const Group group = stream.group("g");
  const Traffic traffic;
  const auto send = [](const Stream& to, std::uint64_t key) {
    return add_keyed(
        to, key, 200,
        {.id = Id{key + 1, 0}, .token = {"p", std::to_string(key)}, .block = patience});
  };
  const Child writer([&] {
    for (std::uint64_t key = 0; key < Traffic::most; traffic.added[0] = ++key) send(stream, key);
  });
  const Child one([&] { consume_for_ever(group, "one", traffic); });
  const Child two([&] { consume_for_ever(group, "two", traffic); });

  std::uint64_t at_stake = 0;
  for (int round = 0; round < 25 && !HasFailure(); ++round) {
    const std::uint64_t held = traffic.held_from[0] = traffic.added[0] + 1000;
    ASSERT_TRUE(eventually([&] { return traffic.added[0] > held + 500; }));
    const std::uint64_t promised = traffic.added[0];
    save({.replace = true});
    // Acks from here on cannot excuse the snapshot.
    std::set<std::uint64_t> owed;
    for (std::uint64_t key = 0; key < promised; ++key) {
      if (!traffic.acked[key]) owed.insert(key);
    }
    at_stake += owed.size();

    load({.replace = true});
    const Stream loaded = copy().stream("s");
    const std::uint64_t next = loaded.last_id().ms;
    ASSERT_GE(next, promised);
    Consumer heir = loaded.group("g").consumer("heir");
    for (const Batch& batch : {heir.claim_idle(0ms).entries, heir.read({.count = all})}) {
      for (const std::uint64_t key : keys(batch)) owed.erase(key);
    }
    EXPECT_TRUE(owed.empty()) << owed.size() << " lost, from " << *owed.begin();

    // The first entry that it lacks must not be taken for a repeat.
    loaded.set_capacity(8 * mib);
    send(loaded, next);
    EXPECT_EQ(loaded.last_id(), (Id{next + 1, 0}));
  }
  EXPECT_GT(at_stake, 0U);
}

TEST_F(Live, AListIsOneMomentsRun) {
  List list = store.list("l");
  for (std::uint64_t key = 0; key < 2000; ++key) list.push(Side::right, make_payload(key, 300));
  const SharedArray<std::atomic<std::uint64_t>> turns(1);
  const Child churner([&] {
    for (std::uint64_t key = 2000;; ++key, ++turns[0]) {
      list.push(Side::right, make_payload(key, 300));
      list.pop(Side::left);
    }
  });
  for (int round = 0; round < 10; ++round) {
    save_while([&, before = turns[0].load()] {
      EXPECT_TRUE(eventually([&] { return turns[0] > before + 4000; }));
    });
    load({.replace = true});
    const std::vector<std::uint64_t> found = keys(copy().list("l").range());
    ASSERT_TRUE(found.size() == 2000 || found.size() == 2001) << found.size();
    ASSERT_EQ(found, run_of(found.front(), found.size()));
  }
}

TEST_F(Live, APausedSaverStopsNoWriterAndMissesNothing) {
  const Stream stream = large_stream("s", {.capacity = 2 * mib, .policy = Policy::drop_oldest});
  stream.group("g").consumer("c").read({.count = 900});
  const std::string before = dump(store);
  Child saver([&] { save_while(stop_here); });
  saver.await_pause();
  for (std::uint64_t key = 0; key < 20'000; ++key) add_keyed(stream, key, kib);
  stream.trim_to_length(0);
  saver.resume();
  ASSERT_TRUE(saver.succeeds());
  load();
  EXPECT_TRUE(dump(copy()) == before);
}

TEST_F(Live, FollowsPendingEntriesThatChangeHands) {
  const Stream stream = large_stream("s");
  const Group group = stream.group("g");
  const std::vector<Id> read = ids(group.consumer("old").read({.count = 900}));
  stream.group("doomed").consumer("c").read({.count = 900});
  save_while([&] {
    group.consumer("new").claim(std::span(read).subspan(800));
    group.consumer("new").read();
    stream.destroy_group("doomed");
    stream.group("successor").consumer("c").read({.count = 950});
  });
  load();
  const Stream loaded = copy().stream("s");
  EXPECT_EQ(loaded.group_names(), std::vector<std::string>{"g"});
  EXPECT_EQ(loaded.group("g").pending({.consumer = "old"}).size(), 800U);
  EXPECT_EQ(loaded.group("g").pending({.consumer = "new"}).size(), 100U);
  EXPECT_EQ(keys(loaded.group("g").consumer("new").read({.count = all})), run_of(900, 100));
}

TEST_F(Live, HasAKeyThatIsDeletedOrRenamedWhileItIsCopied) {
  large_stream("b").group("g").consumer("c").read({.count = 10});
  for (const bool renames : {true, false}) {
    const std::string before = dump(store);
    save_while([&] { renames ? store.rename("b", "a") : store.keys().remove("a"); });
    std::filesystem::remove_all(copy_path);
    load();
    EXPECT_TRUE(dump(copy()) == before);
  }
}

TEST_F(Live, AKilledSaverLeavesTheOldFileAndOneThatTheNextSaveRemoves) {
  const Stream stream = large_stream("s", {.capacity = 2 * mib, .policy = Policy::drop_oldest});
  write_file(file, "the old one");
  for (int report = 0; report < 4; ++report) {
    Child saver([&] { save(at_report(Phase::saving, report, stop_here)); });
    saver.await_pause();
    saver.kill();
    EXPECT_EQ(read_file(file), "the old one");
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path()), {}), 3);
  }
  save({.replace = true});
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path()), {}), 2);
  for (std::uint64_t key = 0; key < 20'000; ++key) add_keyed(stream, key, kib);
  EXPECT_LT(stream.info().memory_bytes, 3 * mib);  // So their pins hold nothing.
}

TEST_F(Live, AKilledLoaderLeavesOnlyWholeKeys) {
  fill_sample(store);
  large_stream("wide").group("g").consumer("c").read({.count = 10});
  for (std::uint64_t key = 0; key < 3; ++key) {
    store.keys().set("z" + std::to_string(key), make_payload(key, 300 * kib));
  }
  save();
  int blocks = 0;
  check_snapshot(file, {.progress = [&](const SnapshotProgress&) { ++blocks; }});

  std::set<std::size_t> sizes;
  for (int report = 0; report < blocks; ++report) {
    std::filesystem::remove_all(copy_path);
    Child loader([&] { load(at_report(Phase::loading, report, stop_here)); });
    loader.await_pause();
    EXPECT_TRUE(fails_with(Errc::in_use, [&] { load({.replace = true}); }));
    loader.kill();
    sizes.insert(copy().keys().size());
    if (const auto wide = copy().find_stream("wide")) {
      EXPECT_EQ(wide->length(), 1000U);
      EXPECT_EQ(wide->group("g").pending_summary().count, 10U);
    }
    if (report == 1) {
      EXPECT_TRUE(remove_store(copy_path.native()).empty());
    }
    load({.replace = true});
    EXPECT_FALSE(std::filesystem::exists(copy_path / "workshop.tmp"));
    EXPECT_EQ(copy().keys().names(), store.keys().names());
  }
  EXPECT_TRUE(dump(copy()) == dump(store));
  EXPECT_TRUE(sizes.contains(0) && sizes.size() > 2);
}

std::uint64_t resident_bytes() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

TEST_F(Live, MemoryDoesNotGrowWithAKey) {
  const std::string payload = make_payload(0, 8 * kib);
  {
    const Stream stream = store.stream("s", {.capacity = 256 * mib});
    List list = store.list("l", {.capacity = 256 * mib});
    for (std::uint64_t bytes = 0; bytes < 128 * mib; bytes += payload.size()) {
      stream.add(Message::raw(payload));
      list.push(Side::right, payload);
    }
  }
  const std::uint64_t before = resident_bytes();
  std::uint64_t most = 0;
  const SnapshotOptions options{
      .progress = [&](const SnapshotProgress&) { most = std::max(most, resident_bytes()); }};
  save(options);
  store.keys().clear();
  EXPECT_EQ(load(options).elements, 16 * kib);
  EXPECT_LT(most, before + 96 * mib);
}

}  // namespace
}  // namespace shmq::test
