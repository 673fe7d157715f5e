// What a host program does with its descriptor table.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include <shmq/observer.hpp>
#include <shmq/snapshot.hpp>

#include "support/files.hpp"
#include "surroundings/tables.hpp"
#include "surroundings/volume.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

class DescriptorTest : public RingTest {
 protected:
  // The child may have nowhere to print, so it has to throw.
  static void in_child(const std::function<void()>& body) { EXPECT_TRUE(Child(body).succeeds()); }

  void expect_healthy() const {
    for (const Finding& finding : Observer::open(path.native()).check()) {
      EXPECT_NE(finding.severity, Finding::Severity::fault)
          << finding.file << ": " << finding.problem;
    }
  }
};

void close_standard_streams() {
  for (const int number : {0, 1, 2}) ::close(number);
}

bool print_everywhere() {
  bool any_is_open = false;
  for (const int number : {0, 1, 2}) any_is_open |= ::write(number, "a line of the log\n", 18) > 0;
  return any_is_open;
}

void use_up_descriptors() {
  const rlimit limit{64, 64};
  require(::setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit failed");
  while (::open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0) {
  }
}

TEST_F(DescriptorTest, ClosedStandardStreamsStayClosed) {
  in_child([&] {
    close_standard_streams();
    const Store own = attach();
    own.keys().set("k", "v");
    Reader reader = own.stream("ring").reader();
    Selector selector;
    selector.add(reader);
    require(selector.descriptor() > 2, "the selector has a standard stream's number");
    const Observer observer = Observer::open(path.native());
    const auto tail = observer.tail("ring");
    const auto look = [](const SnapshotProgress&) { require(!print_everywhere(), "it printed"); };
    save_snapshot(path.native(), scratch.path() / "file", {.progress = look});
    for (const int number : {0, 1, 2}) {
      require(::open("/dev/null", O_RDWR) == number, "a standard stream's number is taken");
    }
  });
  expect_healthy();
}

TEST_F(DescriptorTest, AThreadThatPrintsToClosedStreamsNeverReachesAFile) {
  in_child([&] {
    close_standard_streams();
    std::atomic<bool> has_printed = false;
    const std::jthread printer([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && !has_printed) has_printed = print_everywhere();
    });
    const auto open_often = [&] {
      for (int round = 0; round < 1000 && !has_printed; ++round) attach().stream("ring");
    };
    std::jthread other(open_often);
    open_often();
    other.join();
    require(!has_printed, "it printed");
  });
  expect_healthy();
}

TEST_F(DescriptorTest, ClosingAndReusingAllNumbersHarmsNeitherSide) {
  const Holding holding(ring, 1);
  const fs::path folder = scratch.path() / "host";
  fs::create_directory(folder);
  for (const bool reuses_for_folders : {false, true}) {
    in_child([&] {
      std::vector<int> hosts;
      {
        const Store own = attach();
        const Stream stream = own.stream("ring");
        own.keys().set("k", "v");
        const Observer observer = Observer::open(path.native());
        auto tail = observer.tail("ring");
        Reader reader = stream.reader();
        Selector selector;
        selector.add(reader);
        static_cast<void>(selector.descriptor());

        ::closefrom(3);
        while (hosts.size() < 40) {
          hosts.push_back(reuses_for_folders
                              ? ::open(folder.c_str(), O_RDONLY)
                              : ::open((folder / "log").c_str(), O_RDWR | O_CREAT, 0600));
        }
        EXPECT_FALSE(tail->read().entries.empty());
        lap(stream);
        add_keyed(own.stream(reuses_for_folders ? "one" : "another"), 1);
        for (int name = 0; name < 1000; ++name) own.keys().set(std::to_string(name), "value");
        EXPECT_EQ(observer.store().peers.size(), 2U);
        EXPECT_THROW(selector.wait({}), Error);
      }
      for (const int host : hosts) EXPECT_EQ(::lseek(host, 0, SEEK_CUR), 0) << host;
    });
  }
  EXPECT_EQ(files_in(folder), std::vector<std::string>{"log"});
  EXPECT_EQ(fs::file_size(folder / "log"), 0U);
  EXPECT_EQ(keys(holding.batch), run_of(1, 1));
  EXPECT_EQ(store.stream_names(), (std::vector<std::string>{"another", "one", "ring"}));
  expect_healthy();
}

TEST_F(DescriptorTest, ALostDescriptorWhosePathHasMovedIsAnError) {
  in_child([&] {
    const Store own = attach();
    fs::rename(path, scratch.path() / "moved");
    static_cast<void>(attach());
    ::closefrom(3);
    EXPECT_TRUE(fails_with(Errc::removed, [&] { own.stream("s"); }, {"has closed"}));
  });
  EXPECT_EQ(files_in(path), std::vector<std::string>{"store"});
}

TEST_F(DescriptorTest, APublishThatLacksDescriptorsThrowsAndServesWhomItCan) {
  Subscriber idle = store.subscriber();
  idle.subscribe("news");
  const SharedArray<std::atomic<std::size_t>> delivered(1);
  in_child([&] {
    const Store own = attach();
    Subscriber busy = own.subscriber();
    busy.subscribe("news");
    const std::string text(1000, 'x');
    // Publishing to the busy one then needs no more pages.
    for (int message = 0; message < 200; ++message) {
      own.publish("news", text);
      busy.receive();
    }
    use_up_descriptors();
    std::size_t refused = 0;
    for (int message = 0; message < 1000; ++message) {
      try {
        ASSERT_EQ(own.publish("news", text), 2U);
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), std::errc::too_many_files_open) << error.what();
        ++refused;
      }
      ASSERT_EQ(busy.receive().size(), 1U);
    }
    EXPECT_GT(refused, 0U);
    delivered[0] = 1200 - refused;
  });
  const Publications messages = idle.receive({.count = all});
  EXPECT_EQ(messages.size(), delivered[0]);
  EXPECT_EQ(messages.missed(), 1200 - delivered[0]);
}

TEST_F(DescriptorTest, AKeyEventThatLacksDescriptorsIsCountedForTheDoctor) {
  store.keys().set_events("EA");
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe_pattern("*");
  const Observer observer = Observer::open(path.native());
  EXPECT_EQ(observer.store().background_failures, 0U);
  in_child([&] {
    const Stream stream = attach().stream("ring");
    use_up_descriptors();
    add_keyed(stream, 0);
  });
  EXPECT_EQ(observer.store().background_failures, 1U);
  EXPECT_TRUE(std::ranges::any_of(observer.check(), [](const Finding& finding) {
    return finding.severity == Finding::Severity::warning &&
           finding.problem.ends_with("Too many open files");
  }));
}

TEST_F(DescriptorTest, AWriteThatLacksADescriptorForItsSyncSaysThatItTookEffect) {
  if (const auto reason = why_not_mountable("ext4")) GTEST_SKIP() << *reason;
  in_child([] {
    ASSERT_TRUE(enter_private_mounts());
    const Volume volume("ext4");
    const Stream stream = Store::open((volume.path() / "s").native()).stream("s");
    add_keyed(stream, 0);
    in_child([&] {
      add_keyed(stream, 1);
      use_up_descriptors();
      EXPECT_TRUE(fails_with(Errc::sync_failed,
                             [&] { add_keyed(stream, 2, 64, {.max_length = 9}); },
                             {"taken effect", "ulimit -n"}));
    });
    add_keyed(stream, 3);
    EXPECT_EQ(keys(stream.range()), run_of(0, 4));
  });
}

}  // namespace
}  // namespace shmq::test
