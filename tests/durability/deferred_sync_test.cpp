// DeferredSync: how many syncs it makes, and what is on the disk once it has made them.
#include <thread>

#include "durability/fixture.hpp"
#include "faults/scenario.hpp"

namespace shmq::test {
namespace {

class DeferredSyncTest : public DiskFixture {
 protected:
  DeferredSyncTest() {
    // The first write to a file has syncs of its own.
    add_keyed(stream, 0);
    consumer.ack(consumer.read());
    list.push(Side::right, "first");
    store.keys().set("k", "first");
    syncs[0] = 0;
  }

  /// Checks what many power losses would leave at this moment.
  void after_each_power_loss(Disk& watched, const std::function<void(const Store&)>& check) const {
    std::mt19937_64 random(choose_seed());
    watched.look();
    for (int loss = 0; loss < 20; ++loss) {
      watched.lose_power(random).write_to(scratch.path() / "image");
      check(Store::open((scratch.path() / "image").native()));
    }
  }

  Store store = open();
  Stream stream = store.stream("s");
  Consumer consumer = stream.group("g").consumer("c");
  List list = store.list("l");
  DeferredSync deferred{store};
};

TEST_F(DeferredSyncTest, MakesOneSyncForEachFileAndLosesNothing) {
  Disk watched(path);
  deferred.run([&] {
    for (unsigned key = 1; key <= 5; ++key) {
      add_keyed(stream, key);
      list.push(Side::right, std::to_string(key));
      store.keys().set("k", std::to_string(key));
    }
    consumer.ack(consumer.read({.count = 3}));
    EXPECT_EQ(list.pop(Side::left), "first");
  });
  EXPECT_EQ(syncs[0], 0U);
  EXPECT_EQ(deferred.pending(), 18U);
  deferred.sync();
  EXPECT_EQ(syncs[0], 3U);
  EXPECT_EQ(deferred.pending(), 0U);

  after_each_power_loss(watched, [](const Store& left) {
    EXPECT_EQ(keys(left.stream("s").group("g").consumer("c").read()), run_of(4, 2));
    EXPECT_EQ(left.list("l").length(), 5U);
    EXPECT_EQ(left.list("l").at(0), "1");
    EXPECT_EQ(left.keys().get("k"), "5");
  });
}

TEST_F(DeferredSyncTest, SyncsOnAnotherThreadAfterTheHandlesHaveGone) {
  add_keyed(store.stream("other"), 0);
  Disk watched(path);
  deferred.run([&] { add_keyed(store.stream("other"), 1); });
  ASSERT_EQ(deferred.pending(), 1U);
  std::jthread([moved = std::move(deferred)]() mutable { moved.sync(); }).join();
  after_each_power_loss(watched,
                        [](const Store& left) { EXPECT_EQ(left.stream("other").length(), 2U); });
}

TEST_F(DeferredSyncTest, DefersNothingForOtherThreadsOtherStoresOrLaterCalls) {
  const Stream through_another = open().stream("s");
  deferred.run([&] {
    std::jthread([&] { add_keyed(stream, 1); }).join();
    add_keyed(through_another, 2);
  });
  EXPECT_THROW(deferred.run([] { throw std::runtime_error("ends the call"); }), std::runtime_error);
  add_keyed(stream, 3);
  EXPECT_EQ(deferred.pending(), 0U);
  EXPECT_EQ(syncs[0], 3U);
}

TEST_F(DeferredSyncTest, TheDestructorSyncsWhatIsLeft) {
  DeferredSync(store).run([&] { add_keyed(stream, 1); });
  EXPECT_EQ(syncs[0], 1U);
}

TEST_F(DeferredSyncTest, AKeyMayBeDeletedOrRenamedBeforeItsSync) {
  Disk watched(path);
  deferred.run([&] {
    consumer.ack(add_keyed(stream, 1));
    list.push(Side::right, "second");
    list.pop(Side::left);
    store.rename("s", "t");
    store.keys().remove("l");
  });
  deferred.sync();
  after_each_power_loss(watched, [](const Store& left) {
    EXPECT_EQ(left.stream("t").length(), 2U);
    EXPECT_FALSE(left.keys().exists("l"));
  });
}

TEST_F(DeferredSyncTest, OneFilesFailureIsReportedAndTheOthersAreSynced) {
  deferred.run([&] {
    add_keyed(stream, 1);
    list.push(Side::right, "second");
  });
  disk->on_sync = [&] { return ++syncs[0] == 1 ? EIO : 0; };
  EXPECT_TRUE(fails_with(Errc::sync_failed, [&] { deferred.sync(); }));
  EXPECT_EQ(syncs[0], 2U);
  EXPECT_EQ(deferred.pending(), 0U);
}

TEST_F(DeferredSyncTest, AWorkerSyncsOnceForEachWaitingJobAndRepeatsNoFinishedOne) {
  constexpr unsigned jobs = 8;
  for (unsigned key = 1; key <= jobs; ++key) add_keyed(stream, key);
  Disk watched(path);
  std::stop_source stop;
  unsigned syncs_by_last_job = 0;
  const auto unfinished_are = [&](unsigned count) {
    after_each_power_loss(watched, [&](const Store& left) {
      const Group group = left.stream("s").group("g");
      EXPECT_EQ(group.pending_summary().count + group.lag(), count);
    });
  };
  const auto handle = [&](const Entry& entry) {
    const auto key = static_cast<unsigned>(key_of(entry.payload()).value());
    if (key > 1) {
      EXPECT_EQ(syncs[0], syncs_by_last_job + 1);
    }
    unfinished_are(jobs + 1 - key);
    const unsigned before = syncs[0];
    list.push(Side::right, "result");
    EXPECT_EQ(syncs[0], before + 1) << "a handler's own writes must not be deferred";
    syncs_by_last_job = syncs[0];
    if (key == jobs) stop.request_stop();
  };
  EXPECT_EQ(Worker(stream.group("g"), handle).run(stop.get_token()).acknowledged, jobs);
  unfinished_are(0);
}

TEST_F(DeferredSyncTest, AWorkerSyncsItsLastAckBeforeItWaits) {
  const Group second = store.stream("second").group("g");
  for (const auto& groups : {std::vector{stream.group("g")}, {stream.group("g"), second}}) {
    add_keyed(stream, 1);
    std::atomic<unsigned> by_handler{UINT_MAX};
    const Worker worker(groups, [&](const Entry& /*entry*/) { by_handler = syncs[0].load(); });
    const std::jthread running([&](const std::stop_token& stop) { worker.run(stop); });
    EXPECT_TRUE(eventually([&] { return syncs[0] > by_handler; }));
  }
}

/// Writes to a stream, a list and a string, and gives `finish` the sync that is then owed.
void write_deferred(const std::filesystem::path& path, std::uint64_t key,
                    const std::function<void(const std::function<void()>&)>& finish) {
  const Store store = Store::open(path.native());
  DeferredSync deferred(store);
  deferred.run([&] {
    add_keyed(store.stream("s"), key);
    store.list("l").push(Side::right, std::to_string(key));
    store.keys().set("k", std::to_string(key));
  });
  finish([&] { deferred.sync(); });
}

void require_written(const std::filesystem::path& path) {
  const Store store = Store::open(path.native());
  require(keys(store.stream("s").range()) == run_of(0, 3), "an entry is lost");
  require(store.list("l").length() == 3, "an element is lost");
  require(store.keys().get("k") == "2", "a string is lost");
}

TEST(EveryPoint, DeferredSync) {
  using Path = std::filesystem::path;
  std::mt19937_64 random(choose_seed());
  const auto lose_power = [&](const Path& path) {
    write_deferred(path, 0, [](const auto& sync) { sync(); });
    return Disk(path).lose_power(random);
  };
  const auto victim = [](const Path& path) { write_deferred(path, 1, traced); };
  // The victim's sync began before these writes, so it must not be taken for theirs.
  const auto rival = [&](const Path& path) {
    Disk watched(path);
    write_deferred(path, 2, [&](const auto& sync) {
      sync();
      watched.look();
      watched.lose_power(random).write_to(path.parent_path() / "image");
    });
  };
  const auto holds = [](const Path& path, bool /*victim_died*/) {
    require_written(path);
    require_written(path.parent_path() / "image");
  };
  try_every_point_on_disk({lose_power, victim, rival, holds, /*rival_may_wait=*/false});
}

}  // namespace
}  // namespace shmq::test
