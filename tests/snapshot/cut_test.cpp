// A snapshot is one cut across all keys: jobs that move during the save are in it once.
#include <sched.h>
#include <sys/mount.h>

#include <atomic>
#include <deque>

#include "snapshot/jobs.hpp"
#include "snapshot/sample.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

constexpr Side left = Side::left;
constexpr Side right = Side::right;

class Cut : public SnapshotTest {
 protected:
  Cut() { add_first_key(store); }

  /// Runs `act` once, after the cut and before any other key is copied.
  static SnapshotOptions doing(const std::function<void()>& act) {
    return {.replace = true, .progress = [act, once = true](const SnapshotProgress&) mutable {
              if (std::exchange(once, false)) act();
            }};
  }

  /// The copy must be the store as it was before `act`.
  void expect_no_trace_of(const std::function<void()>& act) {
    const std::string before = dump(store);
    save(doing(act));
    load();
    EXPECT_NE(dump(store), before);
    EXPECT_TRUE(dump(copy()) == before);
    EXPECT_EQ(kept_files(), 0);
  }

  [[nodiscard]] std::ptrdiff_t kept_files() const {
    return std::ranges::count_if(files_in(path),
                                 [](const std::string& name) { return name.ends_with(".kept"); });
  }

  Jobs save_and_take_jobs() {
    save({.replace = true});
    std::filesystem::remove_all(copy_path);
    load();
    return take_jobs(copy());
  }

  void push_jobs(std::string_view name, std::uint64_t count) const {
    List list = store.list(name);
    for (std::uint64_t number = 0; number < count; ++number) list.push(right, job(number));
  }

  [[nodiscard]] Group add_jobs(std::string_view name, std::uint64_t count) const {
    const Stream stream = store.stream(name);
    Group group = stream.group("g");
    for (std::uint64_t number = 0; number < count; ++number) stream.add({{"job", job(number)}});
    return group;
  }
};

TEST_F(Cut, HasMovedElementsWhereTheyWere) {
  for (const char* name : {"a", "b", "c"}) push_jobs(name, 3);
  store.list("b").push(left, "job on the left");
  expect_no_trace_of([&] {
    List a = store.list("a");
    List b = store.list("b");
    List c = store.list("c");
    b.move_to(a, left, right);
    b.move_to(c, right, left);
    a.move_to(a, left, right);
  });
}

TEST_F(Cut, HasAListThatIsDrainedIntoANewOneAndMadeAgain) {
  push_jobs("queue", 20'000);
  store.keys().expire("queue", 1h);
  expect_no_trace_of([&] {
    List fresh = store.list("fresh");
    for (List queue = store.list("queue"); queue.move_to(fresh, left, right);) {
    }
    EXPECT_FALSE(std::filesystem::exists(path / "queue.stream"));
    store.list("queue").push(right, "job that came later");
  });
}

TEST_F(Cut, HasDeadLettersWhereTheyWere) {
  const Group old = add_jobs("old", 2);
  reject_next(old);
  const Group fresh = add_jobs("fresh", 2);
  fresh.release(ids(fresh.consumer("c").read({.count = 1})));
  save(doing([&] {
    reject_next(old);
    reject_next(fresh);
    reject_next(fresh);
  }));
  load();
  EXPECT_EQ(store.stream("fresh:g:dead").length(), 2U);
  EXPECT_FALSE(copy().find_stream("fresh:g:dead"));
  EXPECT_EQ(copy().stream("old:g:dead").length(), 1U);
  EXPECT_EQ(take_jobs(copy()), (Jobs{job(0), job(0), job(1), job(1)}));
}

// There are so many entries that the saver spills its records of them to a file.
TEST_F(Cut, HasEntriesThatAProgramForwardsAndThenRemoves) {
  constexpr std::uint64_t count = 70'000;
  const Group group = add_jobs("source", count);
  const Stream source = store.stream("source");
  const Stream target = store.stream("target");
  Consumer consumer = group.consumer("c");
  const std::vector<Id> read = ids(consumer.read({.count = count}));
  ASSERT_EQ(read.size(), count);
  source.remove(read[7]);
  consumer.ack(read[8]);
  expect_no_trace_of([&] {
    for (std::uint64_t number = 0; number < count; ++number) {
      target.add({{"job", job(number)}});
      consumer.ack(read[number]);
      if (number % 2 == 0) source.remove(read[number]);
    }
    source.trim_to_length(0);
  });
}

TEST_F(Cut, HasEntriesThatATrimTakesBeforeTheSaverComesToThem) {
  static_cast<void>(add_jobs("source", 3));
  expect_no_trace_of([&] {
    unmark(store, "source");
    ASSERT_EQ(store.stream("source").trim({.max_length = 0}), 3U);
  });
}

TEST_F(Cut, HasRenamedKeysUnderTheirOldNames) {
  const std::string long_name(2000, 'n');
  push_jobs(long_name, 1);
  push_jobs("list", 2);
  add_jobs("stream", 3).consumer("c").read({.count = 1});
  store.stream("stream").add({{"job", "job"}}, {.token = {"producer", "token"}});
  for (const char* name : {"one", "two", "three"}) store.keys().set(name, name);
  expect_no_trace_of([&] {
    store.rename(long_name, "x");
    store.rename("x", "y");
    store.rename("y", "list");
    store.rename("stream", "one");
    store.rename("two", "stream");
    store.rename("three", "list");
  });
}

// Writers replace the strings' file several times meanwhile.
TEST_F(Cut, HasEachRenamedStringOnce) {
  const Keys keys = store.keys();
  keys.remove("0");
  for (std::uint64_t number = 0; number < 2000; ++number) {
    keys.set(job(number), "an older value");
    keys.set(job(number), job(number).append(500, '.'));
    if (number % 7 == 0) keys.remove(job(number));
  }
  expect_no_trace_of([&] {
    for (int round = 0; round < 5; ++round) {
      for (const std::string& name : keys.names()) store.rename(name, name + '+');
    }
  });
}

TEST_F(Cut, HasEachOfManyStringsOnce) {
  constexpr std::uint64_t count = 1'100'000;  // More than the saver indexes in one pass.
  const Keys keys = store.keys();
  for (std::uint64_t number = 0; number < count; ++number) keys.set(job(number), "");
  EXPECT_EQ(save().strings, count);
  EXPECT_EQ(check_snapshot(file).strings, count);
}

TEST_F(Cut, HoldsWhileMoversKeepMakingAndEmptyingLists) {
  constexpr std::uint64_t count = 5;
  constexpr unsigned lists = 4;
  push_jobs("list 0", count);
  const SharedArray<std::atomic<std::uint64_t>> moves(1);
  // The first keeps its handles, and so moves fastest. The second makes and removes files.
  const auto move_for_ever = [&](bool keeps_handles) {
    std::vector<List> handles;
    for (unsigned turn = 0;; ++turn) {
      if (!keeps_handles) handles.clear();
      while (handles.size() < lists) {
        handles.push_back(store.list("list " + std::to_string(handles.size())));
      }
      List& target = handles[(turn + 1 + turn / lists % 2) % lists];
      while (handles[turn % lists].move_to(target, left, right)) ++moves[0];
    }
  };
  for (const bool keeps_handles : {true, false}) {
    const Child one([&] { move_for_ever(keeps_handles); });
    const Child two([&] { move_for_ever(false); });
    for (int round = 0; round < 40; ++round) {
      ASSERT_TRUE(eventually([&, before = moves[0].load()] { return moves[0] > before; }));
      ASSERT_TRUE(has_each(save_and_take_jobs(), jobs_below(count), 2));
    }
  }
}

TEST_F(Cut, HoldsWhileWorkersMakeDeadLetters) {
  const Group group = add_jobs("jobs", 0);
  const auto reject_for_ever = [&] {
    const auto refuse = [](const Entry&) { throw std::runtime_error("refused"); };
    Worker(group, refuse, {.max_deliveries = 1}).run();
  };
  const Child one(reject_for_ever);
  const Child two(reject_for_ever);
  const Stream stream = store.stream("jobs");
  for (std::uint64_t added = 0; added < 6000;) {
    for (const std::uint64_t end = added + 300; added < end; ++added) {
      stream.add({{"job", job(added)}});
    }
    ASSERT_TRUE(has_each(save_and_take_jobs(), jobs_below(added), 2));
  }
}

TEST_F(Cut, HoldsWhileKeysAreRenamed) {
  store.keys().set("string 0", job(0));
  store.list("list 0").push(right, job(1));
  store.stream("stream 0").group("g");
  store.stream("stream 0").add({{"job", job(2)}});
  std::deque<Child> renamers;
  const SharedArray<std::atomic<std::uint64_t>> allowed(1);
  for (const std::string kind : {"string ", "list ", "stream "}) {
    renamers.emplace_back([&] {
      for (std::uint64_t turn = 0;; ++turn) {
        while (turn >= allowed[0]) ::sched_yield();
        store.rename(kind + std::to_string(turn % 5), kind + std::to_string((turn + 1) % 5));
      }
    });
  }
  for (int round = 0; round < 60; ++round) {
    allowed[0] += 50;
    ASSERT_EQ(save_and_take_jobs(), jobs_below(3));
  }
}

TEST_F(Cut, ASecondSaverWaitsForTheFirstUntilThatDies) {
  push_jobs("list", 3);
  Child first([&] { save(doing(stop_here)); });
  first.await_pause();
  store.list("list").pop(right);
  Child second([&] { save({.replace = true}); });
  first.kill();
  ASSERT_TRUE(second.succeeds());
  load();
  EXPECT_EQ(take_jobs(copy()), jobs_below(2));
}

TEST_F(Cut, AKilledSaverKeepsNoFile) {
  push_jobs("list", 3);
  Child saver([&] { save(doing(stop_here)); });
  saver.await_pause();
  store.keys().remove("list");
  EXPECT_EQ(store.keys().names(), std::vector<std::string>{"0"});
  EXPECT_EQ(kept_files(), 2);
  for (const Finding& finding : Observer::open(path.native()).check())
    ADD_FAILURE() << finding.problem;
  saver.kill();
  EXPECT_EQ(store.keys().size(), 1U);
  EXPECT_EQ(kept_files(), 0);
}

class CutOnAFullFileSystem : public Cut {
 protected:
  /// Runs `body` in a child, on a store in a private file system of 16 MiB.
  void in_16_mib(const std::function<void()>& body) {
    const std::filesystem::path small = scratch.path() / "small";
    std::filesystem::create_directory(small);
    // Each step must succeed before the next, or the mount would show outside.
    const auto mount = [&] {
      return ::unshare(CLONE_NEWNS) == 0 &&
             ::mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
             ::mount("tmpfs", small.c_str(), "tmpfs", 0, "size=16m") == 0;
    };
    if (!Child([&] { ::_exit(mount() ? 0 : 1); }).succeeds()) {
      GTEST_SKIP() << "a private mount needs CAP_SYS_ADMIN";
    }
    Child child([&] {
      ASSERT_TRUE(mount());
      path = small / "s";
      store = attach();
      add_first_key(store);
      body();
    });
    EXPECT_TRUE(child.succeeds());
  }
};

TEST_F(CutOnAFullFileSystem, ConsumedEntriesGiveWayAndTheCutHolds) {
  in_16_mib([&] {
    const Stream stream = store.stream("s", {.capacity = 64 * mib});
    Consumer consumer = stream.group("g").consumer("c");
    const auto lap = [&] {
      for (std::uint64_t key = 0; key < 5000; ++key) {
        add_keyed(stream, key, 4 * kib);
        consumer.ack(consumer.read());
      }
    };
    lap();
    stream.add({{"job", job(0)}});
    save(doing(lap));
    load();
    EXPECT_EQ(take_jobs(copy()), jobs_below(1));
  });
}

TEST_F(CutOnAFullFileSystem, AWriteThatFailsInAnyCaseDoesNotEndTheCut) {
  in_16_mib([&] {
    const Stream stream = store.stream("s", {.capacity = 64 * mib});
    const auto overfill = [&] {
      for (;;) add_keyed(stream, 0, kib);
    };
    push_jobs("l", 2);
    EXPECT_TRUE(fails_with(Errc::no_space, overfill));
    save(doing([&] {
      store.list("l").pop(left);
      EXPECT_TRUE(fails_with(Errc::no_space, overfill));
    }));
    load();
    EXPECT_EQ(copy().list("l").length(), 2U);
  });
}

TEST_F(CutOnAFullFileSystem, DeletingKeysMakesRoomThoughTheSaverKeepsThem) {
  in_16_mib([&] {
    std::uint64_t lists = 0;  // Each has one segment, which never retires.
    while (!store.list(job(lists)).try_push(right, "element")) ++lists;
    ASSERT_GT(lists, 100U);
    save(doing([&] {
      for (std::uint64_t number = 0; number < lists; ++number) store.keys().remove(job(number));
      store.list("new").push(right, std::string(mib, 'x'));
    }));
  });
}

TEST_F(CutOnAFullFileSystem, AWriterEndsTheCutAndTheSaveStartsAgain) {
  in_16_mib([&] {
    List list = store.list("l", {.capacity = 64 * mib});
    const auto padded = [](std::uint64_t number) { return job(number).append(4 * kib, ' '); };
    constexpr std::uint64_t count = 2500;
    for (std::uint64_t number = 0; number < count; ++number) list.push(right, padded(number));
    save(doing([&] {
      for (std::uint64_t number = count; number < 2 * count; ++number) {
        list.pop(left);
        list.push(right, padded(number));
      }
    }));
    load();
    EXPECT_TRUE(dump(copy()) == dump(store));
  });
}

}  // namespace
}  // namespace shmq::test
