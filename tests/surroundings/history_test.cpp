// A /dev/shm of 64 MiB, as Docker gives, that is full before the streams are.
#include <sys/mount.h>

#include <fstream>
#include <thread>

#include "support/support.hpp"
#include "surroundings/volume.hpp"

namespace shmq::test {
namespace {

class CrowdedShm : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = why_not_mountable("tmpfs")) GTEST_SKIP() << *reason;
  }

  static void in_64_mib(const std::function<void(const Store&)>& body) {
    Child child([&] {
      ASSERT_TRUE(enter_private_mounts());
      ASSERT_EQ(::mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m"), 0);
      body(Store::open("shop"));
    });
    EXPECT_TRUE(child.succeeds());
  }

  /// Writes to a stream until the file system is full, and then acknowledges all of it.
  static void fill_with_history(const Store& store, const std::string& name) {
    const Stream stream = store.stream(name, {.capacity = 1024 * mib, .groups = {"g"}});
    Consumer consumer = stream.group("g").consumer("c");
    while (stream.try_add(Message::raw(make_payload(0, 1000)))) {
    }
    while (consumer.ack(consumer.read({.count = 255})) != 0) {
    }
    ASSERT_LT(std::filesystem::space("/dev/shm").available, 8 * mib);
  }
};

TEST_F(CrowdedShm, ConsumedHistoryGivesWayToEveryKindOfWrite) {
  const std::string large(3 * mib, 'x');
  const std::vector<std::function<void(const Store&)>> writes{
      [&](const Store& store) {
        for (std::uint64_t key = 0; key < 10'000; ++key) add_keyed(store.stream("new"), key, 1000);
      },
      [&](const Store& store) {
        List list = store.list("new");
        for (int count = 0; count < 3; ++count) list.push(Side::left, large);
      },
      [&](const Store& store) {
        for (int name = 0; name < 3; ++name) store.keys().set(std::to_string(name), large);
      },
      [&](const Store& store) {
        for (int name = 0; name < 300; ++name) store.stream(std::to_string(name)).group("g");
      },
      [&](const Store& store) {
        Subscriber subscriber = store.subscriber({.capacity = 32 * mib});
        subscriber.subscribe("news");
        for (int count = 0; count < 3; ++count) ASSERT_EQ(store.publish("news", large), 1U);
      }};
  for (const auto& write : writes) {
    in_64_mib([&](const Store& store) {
      fill_with_history(store, "old");
      write(store);
      EXPECT_GT(store.stream("old").length(), 10'000U) << "more gave way than was needed";
    });
  }
}

TEST_F(CrowdedShm, WhatIsUnconsumedOrKeptNeverGivesWay) {
  in_64_mib([](const Store& store) {
    const std::array streams{store.stream("unread", {.groups = {"g"}}), store.stream("no group"),
                             store.stream("kept", {.policy = Policy::keep_all, .groups = {"g"}}),
                             store.stream("another's", {.policy = Policy::drop_oldest})};
    for (const Stream& stream : streams) {
      for (std::uint64_t key = 0; key < 5000; ++key) add_keyed(stream, key, 1000);
    }
    Consumer consumer = streams[2].group("g").consumer("c");
    while (consumer.ack(consumer.read()) != 0) {
    }
    fill_with_history(store, "greedy");
    for (const Stream& stream : streams) EXPECT_EQ(keys(stream.range()), run_of(0, 5000));
  });
}

TEST_F(CrowdedShm, TheConsumedNewestSegmentsOfIdleStreamsGiveWay) {
  in_64_mib([](const Store& store) {
    for (int name = 0; name < 40; ++name) {
      const Stream stream = store.stream(std::to_string(name), {.groups = {"g"}});
      add_keyed(stream, 0, 3 * mib);
      Consumer consumer = stream.group("g").consumer("c");
      ASSERT_EQ(consumer.ack(consumer.read()), 1U);
    }
  });
}

void take_every_free_page() {
  const std::string page(4096, 'x');
  for (std::ofstream filler("/dev/shm/filler", std::ios::app); filler << page << std::flush;) {
  }
  ASSERT_EQ(std::filesystem::space("/dev/shm").available, 0U);
}

TEST_F(CrowdedShm, AConsumedNewestSegmentGivesWayWithNoPageFree) {
  in_64_mib([](const Store& store) {
    for (const char* name : {"a", "b", "c", "d"}) {
      add_keyed(store.stream(name, {.groups = {"g"}}), 0, 3 * mib);
      Consumer consumer = store.stream(name).group("g").consumer("c");
      ASSERT_EQ(consumer.ack(consumer.read()), 1U);
    }
    for (const char* name : {"one", "two", "three"}) {
      take_every_free_page();
      store.keys().set(name, std::string(100 * kib, 'x'));
    }
  });
}

TEST_F(CrowdedShm, StringsAreCompactedWhileTheirCopyStillFits) {
  in_64_mib([](const Store& store) {
    const std::string value(100 * kib, 'x');
    for (int step = 0; step < 2500; ++step) store.keys().set(std::to_string(step % 250), value);
  });
}

TEST_F(CrowdedShm, DeletingAllStringsFreesTheirMemoryWithNoPageFree) {
  in_64_mib([](const Store& store) {
    const std::string value(100 * kib, 'x');
    for (int name = 0; name < 100; ++name) store.keys().set(std::to_string(name), value);
    take_every_free_page();
    for (int name = 0; name < 100; ++name) ASSERT_TRUE(store.keys().remove(std::to_string(name)));
    EXPECT_TRUE(eventually([&] {
      return !store.keys().exists("0") && std::filesystem::space("/dev/shm").available > 9 * mib;
    }));
  });
}

TEST_F(CrowdedShm, RivalReapersLeaveEveryOtherStringRemovableWithNoPageFree) {
  in_64_mib([](const Store& store) {
    const Keys keys = store.keys();
    std::vector<std::string> names;
    std::vector<Field> strings;
    for (int name = 0; name < 8000; ++name)
      names.push_back(std::string(500, 'n') + std::to_string(name));
    for (const std::string& name : names) strings.push_back({name, ""});
    keys.set_all(std::span(strings).first(100));
    keys.set_all(std::span(strings).subspan(100), {.ttl = 300ms});
    const auto due = std::chrono::steady_clock::now() + 302ms;
    take_every_free_page();
    std::vector<Child> reapers;
    while (reapers.size() < 8) {
      reapers.emplace_back([&] {
        std::this_thread::sleep_until(due);
        static_cast<void>(keys.size());
      });
    }
    for (Child& reaper : reapers) ASSERT_TRUE(reaper.succeeds());
    EXPECT_EQ(keys.size(), 100U);
    for (const std::string& name : std::span(names).first(100)) ASSERT_TRUE(keys.remove(name));
  });
}

TEST_F(CrowdedShm, AnotherKeysNeedCostsAReservationNothing) {
  in_64_mib([](const Store& store) {
    const Stream stream = store.stream("s", {.groups = {"g"}});
    Consumer consumer = stream.group("g").consumer("c");
    add_keyed(stream, 0, 100 * kib);
    ASSERT_EQ(consumer.ack(consumer.read()), 1U);
    Reservation reservation = stream.reserve(100 * kib);
    take_every_free_page();
    EXPECT_TRUE(fails_with(Errc::no_space, [&] { store.keys().set("k", std::string(mib, 'x')); }));
    take_every_free_page();
    reservation.commit();
    EXPECT_EQ(consumer.read().size(), 1U);
  });
}

TEST_F(CrowdedShm, FramesFlowPastAPreviewThatHoldsOne) {
  for (const Policy policy : {Policy::recycle_consumed, Policy::drop_oldest}) {
    in_64_mib([policy](const Store& store) {
      const Stream camera = store.stream("camera", {.capacity = 256 * mib, .policy = policy});
      Reader preview = camera.reader();
      std::optional<Consumer> recorder;
      if (policy != Policy::drop_oldest) recorder = camera.group("g").consumer("c");
      const std::string frame = make_payload(7, 6'000'000);
      Batch shown;
      for (int count = 0; count < 60; ++count) {
        camera.add(Message::raw(frame));
        if (recorder) {
          ASSERT_EQ(recorder->ack(recorder->read()), 1U);
        }
        if (count % 20 != 0) continue;
        preview.skip_to_newest();
        shown = preview.read();
      }
      EXPECT_EQ(keys(shown), run_of(7, 1));
    });
  }
}

}  // namespace
}  // namespace shmq::test
