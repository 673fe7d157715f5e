// What a snapshot keeps, and what a load does about keys that are in its way.
#include <atomic>
#include <fstream>
#include <thread>

#include <shmq/observer.hpp>

#include "format/store_file.hpp"
#include "snapshot/sample.hpp"

namespace shmq::test {
namespace {

using RoundTrip = SnapshotTest;

void expect_taken(const std::function<void()>& call, const std::string& words) {
  try {
    call();
    ADD_FAILURE() << "it was not refused";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), std::errc::file_exists);
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

void expect_healthy(const std::filesystem::path& store) {
  for (const Finding& finding : Observer::open(store.native()).check()) {
    EXPECT_TRUE(finding.file.empty()) << finding.file << ": " << finding.problem;
  }
}

TEST_F(RoundTrip, KeepsOneOfEverything) {
  fill_sample(store);
  const SnapshotSummary saved = save();
  EXPECT_EQ(std::tie(saved.streams, saved.entries, saved.lists, saved.elements, saved.strings),
            std::tuple(3U, 12U, 2U, 5U, 3U));
  EXPECT_EQ(saved.bytes, std::filesystem::file_size(file));
  EXPECT_EQ(load().saved_at, saved.saved_at);
  EXPECT_EQ(dump(copy()), dump(store));
  expect_healthy(copy_path);

  const auto times = [](const Store& of) {
    const ConsumerInfo ann = of.stream("orders").group("billing").consumers().front();
    return std::pair(ann.seen, ann.active.value());
  };
  EXPECT_TRUE(times(copy()) == times(store));
}

TEST_F(RoundTrip, TheCopyGoesOnAsTheOriginalDoes) {
  fill_sample(store);
  save();
  load();
  const auto go_on = [](const Store& on) {
    const Stream orders = on.stream("orders");
    std::vector<std::vector<Id>> seen{{orders.add({{"f", "v"}}, {.ms = 30})},
                                      {orders.add({{"f", "v"}}, {.token = {"till", "receipt-1"}})},
                                      {orders.add({{"f", "v"}}, {.ms = 2000})}};
    for (const std::string& name : orders.group_names()) {
      Consumer ann = orders.group(name).consumer("ann");
      seen.push_back(ids(ann.read_pending()));
      seen.push_back(ids(ann.claim_idle(24h).entries));
      seen.push_back(ids(ann.read()));
    }
    return seen;
  };
  const auto expected = go_on(store);
  EXPECT_EQ(expected[1].front(), (Id{21, 0}));
  EXPECT_EQ(go_on(copy()), expected);

  // What was only a default may still be chosen, and what was chosen stays so.
  EXPECT_EQ(copy().stream("", {.capacity = mib, .policy = Policy::keep_all}).info().capacity, mib);
  EXPECT_TRUE(fails_with(Errc::invalid_argument,
                         [&] { copy().stream("orders", {.policy = Policy::keep_all}); }));
}

TEST_F(RoundTrip, GoesToADiskAndBack) {
  fill_sample(store);
  save();
  const DiskDirectory disk;
  load_snapshot(disk.path().native(), file);
  EXPECT_EQ(dump(Store::open(disk.path().native())), dump(store));
  expect_healthy(disk.path());
  // As after a reboot, so that the save has to recover what the load wrote.
  std::fstream(disk.path() / "store")
      .seekp(offsetof(format::StoreFile, durability.boot))
      .write("\0\0\0\0\0\0\0", 8);
  save_snapshot(disk.path().native(), file, {.replace = true});
  load();
  EXPECT_EQ(dump(copy()), dump(store));
}

TEST_F(RoundTrip, KeepsATokenWhoseIdIsAboveALoweredLastId) {
  const Stream stream = store.stream("s");
  const Id sent = stream.add({{"f", "v"}}, {.id = Id{9, 0}, .token = {"producer", "token"}});
  stream.trim_to_length(0);
  stream.set_last_id({1, 0});
  save();
  load();

  for (const Stream& one : {stream, copy().stream("s")}) {
    EXPECT_EQ(one.add({{"f", "v"}}, {.token = {"producer", "token"}}), sent);
    EXPECT_EQ(one.last_id(), (Id{1, 0}));
  }
}

TEST_F(RoundTrip, RemembersEachProducersNewestTokens) {
  const Stream stream = store.stream("s");
  stream.set_token_window({600s, 200});
  const auto send = [](const Stream& to, int number) {
    return to.add({{"f", "v"}}, {.token = {std::to_string(number % 3), std::to_string(number)}});
  };
  std::vector<Id> sent(900);
  for (int number = 0; Id & id : sent) id = send(stream, number++);
  stream.trim_to_length(0);
  save();
  load();

  const Stream loaded = copy().stream("s");
  EXPECT_EQ(loaded.token_info().tokens, 600U);
  EXPECT_EQ(loaded.token_info().producers, 3U);
  for (int number = 300; number < 900; ++number) {
    ASSERT_EQ(send(loaded, number), sent[static_cast<std::size_t>(number)]);
  }
  EXPECT_GT(send(loaded, 900), sent.back());  // Which pushes out that producer's oldest.
  EXPECT_EQ(send(loaded, 303), sent[303]);
  EXPECT_GT(send(loaded, 300), sent.back());
}

TEST_F(RoundTrip, KeepsFullKeysAndThoseAboveTheirCapacity) {
  const Stream full = store.stream("full", {.capacity = 256 * kib});
  const Group group = full.group("g");
  const std::uint64_t count = fill(full);
  group.consumer("c").read({.count = count / 2});
  const Stream lowered = store.stream("lowered", {.policy = Policy::drop_oldest});
  for (std::uint64_t key = 0; key < 4; ++key) add_keyed(lowered, key, 100 * kib);
  lowered.set_capacity(limits::min_capacity);
  List list = store.list("list", {.capacity = 64 * kib});
  for (int number = 0; !list.try_push(Side::left, std::to_string(number));) ++number;
  save();
  load();
  EXPECT_TRUE(dump(copy()) == dump(store));
  expect_healthy(copy_path);

  const Stream loaded = copy().stream("full");
  EXPECT_LT(fill(loaded, count), count / 8);
  Consumer consumer = loaded.group("g").consumer("c");
  EXPECT_EQ(consumer.ack(consumer.read_pending()), count / 2);
  EXPECT_GT(fill(loaded), count / 4);
}

TEST_F(RoundTrip, TakesTheLargestOfEverything) {
  const std::string name(limits::stream_name_bytes, '\n');
  add_keyed(store.stream(name), 1, limits::entry_bytes);
  store.keys().set(name.substr(1), make_payload(2, limits::string_bytes));
  const Stream crowded = store.stream("crowded");
  for (std::size_t number = 0; number < limits::groups_per_stream; ++number) {
    crowded.group(std::to_string(number));
  }
  for (std::size_t number = 0; number < limits::consumers_per_group; ++number) {
    crowded.group("0").create_consumer(std::to_string(number));
  }
  save();
  load();
  EXPECT_EQ(keys(copy().stream(name).range()), run_of(1, 1));
  EXPECT_TRUE(copy().keys().get(name.substr(1)) == store.keys().get(name.substr(1)));
  EXPECT_EQ(copy().stream("crowded").group_names(), crowded.group_names());
  EXPECT_EQ(copy().stream("crowded").group("0").consumer_names(),
            crowded.group("0").consumer_names());
}

TEST_F(RoundTrip, KeysExpireWhenTheyWouldHave) {
  for (const char* name : {"soon", "later"}) add_keyed(store.stream(name), 0);
  store.keys().set("string", "v");
  for (const char* name : {"soon", "string"}) store.keys().expire(name, 500ms);
  const SnapshotSummary saved = save();
  load();
  // Nobody opens the stream, so only its timer can remove it.
  EXPECT_TRUE(eventually([&] {
    return !copy().keys().exists("string") && !std::filesystem::exists(copy_path / "soon.stream");
  }));

  copy().keys().clear();
  EXPECT_EQ(load().expired, saved.streams + saved.strings - 1);
  EXPECT_EQ(copy().keys().names(), std::vector<std::string>{"later"});
}

TEST_F(RoundTrip, RefusesToOverwriteUnlessTold) {
  fill_sample(store);
  save();
  expect_taken([&] { save(); }, "exists already");

  copy().keys().set("orders", "a string");
  copy().stream("jobs");
  copy().list("stock").push(Side::left, "a list");
  copy().keys().set("other", "stays");
  const std::string before = dump(copy());
  expect_taken([&] { load(); }, "\"jobs\" and 2 more");
  EXPECT_EQ(dump(copy()), before);

  load({.replace = true});
  store.keys().set("other", "stays");
  EXPECT_EQ(dump(copy()), dump(store));
  expect_healthy(copy_path);
}

TEST_F(RoundTrip, KeepsAKeyThatIsMadeDuringTheLoad) {
  fill_sample(store);
  save();
  const auto intrude = [&](const SnapshotProgress& progress) {
    if (progress.phase != SnapshotProgress::Phase::loading) return;
    for (const char* name : {"orders", "stock"}) copy().keys().set(name, "mine");
  };
  expect_taken([&] { load({.progress = intrude}); }, "\"orders\" and 1 more during the load");
  for (const char* name : {"orders", "stock"}) {
    store.keys().set(name, "mine", {.replace_any_type = true});
  }
  EXPECT_EQ(dump(copy()), dump(store));
}

TEST_F(RoundTrip, WakesWhoeverWaitsForALoadedList) {
  fill_sample(store);
  save();
  Child popper([&] { EXPECT_EQ(copy().list("jobs").pop(Side::left, {.block = patience}), "a"); });
  popper.await_sleep();
  load();
  EXPECT_TRUE(popper.succeeds());
}

TEST_F(RoundTrip, WorkersTakeOverWhatLivingConsumersHeld) {
  const Stream stream = store.stream("s");
  for (std::uint64_t key = 0; key < 5; ++key) add_keyed(stream, key);
  Consumer busy = stream.group("g").consumer("busy");
  busy.read({.count = 3});
  save();
  load();

  const Group group = copy().stream("s").group("g");
  std::atomic<int> handled = 0;
  const std::jthread thread([&](const std::stop_token& stop) {
    Worker(group, [&](const Entry&) { ++handled; }).run(stop);
  });
  EXPECT_TRUE(eventually([&] { return handled == 5 && group.pending_summary().count == 0; }));
}

TEST_F(RoundTrip, OnlyAnOperatorsSettingsPrevailOverAnOpeners) {
  store.stream("configured").set_capacity(mib);
  store.stream("configured").set_policy(Policy::drop_oldest);
  store.stream("opened", {.capacity = mib});
  save();
  load();
  const StreamOptions wanted{.capacity = 2 * mib, .policy = Policy::keep_all};
  const StreamInfo configured = copy().stream("configured", wanted).info();
  EXPECT_EQ(configured.capacity, mib);
  EXPECT_EQ(configured.policy, Policy::drop_oldest);
  EXPECT_EQ(copy().stream("opened", wanted).info().capacity, 2 * mib);
}

}  // namespace
}  // namespace shmq::test
