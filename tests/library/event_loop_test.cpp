// A selector's descriptor. Its tick would hide a lost wake-up, so these tests look at once after an
// add has returned.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>

#include "support/support.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

class EventLoopTest : public StoreTest {
 protected:
  bool is_readable(std::chrono::milliseconds within = 0ms) {
    pollfd watched{selector.descriptor(), POLLIN, 0};
    return ::poll(&watched, 1, static_cast<int>(within.count())) == 1;
  }
  std::vector<std::size_t> ready() {
    const auto members = selector.wait({});
    return {members.begin(), members.end()};
  }
  /// Takes the descriptor to unreadable. A tick can come between the two steps, but not twice.
  bool goes_quiet() {
    return (ready().empty() && !is_readable()) || (ready().empty() && !is_readable());
  }
  [[nodiscard]] std::ptrdiff_t fifos() const {
    return std::count_if(fs::directory_iterator(path), {},
                         [](const auto& at) { return at.is_fifo(); });
  }

  Stream stream = store.stream("s");
  Reader reader = stream.reader();
  Selector selector;
};

TEST_F(EventLoopTest, TheDescriptorIsReadableWhileThereIsWork) {
  add_keyed(stream, 0);
  selector.add(reader);
  ASSERT_TRUE(is_readable()) << "an entry from before the descriptor was made";
  EXPECT_EQ(ready(), std::vector<std::size_t>{0});
  EXPECT_TRUE(is_readable()) << "the entry has not been read";
  reader.read();
  ASSERT_TRUE(goes_quiet());

  ASSERT_TRUE(Child([&] { add_keyed(attach().stream("s"), 1); }).succeeds());
  EXPECT_TRUE(is_readable());
  EXPECT_EQ(keys(reader.read()), run_of(1, 1));
  ASSERT_TRUE(goes_quiet());

  Consumer late = stream.group("g").consumer("c");
  selector.add(late);
  EXPECT_TRUE(is_readable());
  EXPECT_EQ(ready(), std::vector<std::size_t>{1});
}

TEST_F(EventLoopTest, TwoHundredStreamsLoseNoWakeUp) {
  constexpr std::uint64_t streams = 200;
  constexpr std::uint64_t rounds = 5000;
  std::vector<Consumer> consumers;
  for (std::uint64_t number = 0; number < streams; ++number) {
    selector.add(
        consumers.emplace_back(store.stream(std::to_string(number)).group("g").consumer("c")));
  }
  // Each add races with the wait() that follows the read of the one before.
  const SharedArray<std::atomic<std::uint64_t>> counts(2);
  auto& added = counts[0];
  auto& taken = counts[1];
  Child writer([&] {
    for (std::uint64_t key = 0; key < rounds; ++key) {
      const Stream to = store.stream(std::to_string(key * 7 % streams));
      while (taken < key) std::this_thread::yield();
      add_keyed(to, key);
      ++added;
    }
  });
  while (taken < rounds) {
    const bool owed = added > taken;
    if (!is_readable()) {
      ASSERT_FALSE(owed) << "entry " << taken << " was added and the descriptor is not readable";
      std::this_thread::yield();
      continue;
    }
    for (const std::size_t member : ready()) {
      const Batch batch = consumers[member].read();
      ASSERT_EQ(keys(batch), run_of(taken, 1));
      consumers[member].ack(batch);
      ++taken;
    }
  }
  EXPECT_TRUE(writer.succeeds());
}

TEST_F(EventLoopTest, ALoopThatDoesNotAnswerDelaysNoOtherConsumer) {
  Consumer busy = stream.group("g").consumer("busy");
  selector.add(busy);
  ASSERT_TRUE(is_readable() && goes_quiet());
  Consumer other = stream.group("g").consumer("other");
  Selector second;
  second.add(other);
  pollfd watched{second.descriptor(), POLLIN, 0};
  ASSERT_TRUE(second.wait({}).empty());
  add_keyed(stream, 0);
  EXPECT_TRUE(is_readable());
  EXPECT_EQ(::poll(&watched, 1, 0), 1);
}

TEST_F(EventLoopTest, DeletionAndRemovalMakeItReadable) {
  Reader doomed = store.stream("doomed").reader();
  selector.add(doomed);
  ASSERT_TRUE(is_readable() && goes_quiet());
  store.destroy_stream("doomed");
  EXPECT_TRUE(is_readable());

  selector = {};
  selector.add(reader);
  ASSERT_TRUE(is_readable() && goes_quiet());
  fs::remove_all(path);
  do {
    ASSERT_TRUE(is_readable(std::chrono::duration_cast<std::chrono::milliseconds>(patience)));
  } while (ready().empty());
  EXPECT_TRUE(fails_with(Errc::removed, [&] { reader.read(); }));
}

TEST_F(EventLoopTest, AForkedChildGetsADescriptorOfItsOwn) {
  selector.add(reader);
  ASSERT_TRUE(is_readable() && goes_quiet());
  Child child([&] {
    ASSERT_TRUE(is_readable() && goes_quiet());
    EXPECT_EQ(fifos(), 2);
    selector = {};
  });
  ASSERT_TRUE(child.succeeds());
  add_keyed(stream, 0);
  EXPECT_TRUE(is_readable());
  selector = {};
  EXPECT_EQ(fifos(), 0);
}

TEST_F(EventLoopTest, KilledLoopsLeaveFewFilesAndNoSignal) {
  selector.add(reader);
  for (std::uint64_t round = 0; round < 100; ++round) {
    const Child loop([&] {
      static_cast<void>(selector.descriptor());
      selector.wait({});
      stop_here();
    });
    loop.await_pause();
    if (round % 2 == 0) continue;
    add_keyed(stream, round);  // Rings the one before, which is dead.
    reader.read();
  }
  EXPECT_LE(fifos(), 16);
}

#ifdef SHMQ_ASIO_EXAMPLE
TEST_F(EventLoopTest, TheAsioExampleServesItsStreams) {
  const fs::path output = scratch.path() / "output";
  Child example([&] {
    ASSERT_NE(std::freopen(output.c_str(), "w", stdout), nullptr);
    ::execl(SHMQ_ASIO_EXAMPLE, "example", path.c_str(), "2", "a", "b", nullptr);
    FAIL() << "cannot run the example";
  });
  add_keyed(store.stream("b"), 0, 16, {.id = Id{1}});
  ASSERT_TRUE(eventually([&] { return fs::exists(output) && fs::file_size(output) > 0; }));
  add_keyed(store.stream("a"), 0, 16, {.id = Id{2}});
  ASSERT_TRUE(example.succeeds());
  std::ifstream in(output);
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(in), {}), "1 1-0\n0 2-0\n");
  EXPECT_EQ(store.stream("a").group("printers").pending_summary().count, 0U);
}
#endif

}  // namespace
}  // namespace shmq::test
