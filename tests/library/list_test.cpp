// Lists, through the public API.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <random>
#include <thread>

#include "format/stream_file.hpp"
#include "support/list_model.hpp"

namespace shmq::test {
namespace {

constexpr Side left = Side::left;
constexpr Side right = Side::right;
using Texts = std::vector<std::string>;

Texts texts(const Batch& batch) {
  Texts all_of_them;
  for (const Entry& entry : batch) all_of_them.emplace_back(entry[payload_field]);
  return all_of_them;
}

void push_all(List& list, Side side, std::initializer_list<std::string_view> elements) {
  list.push_batch(side, {elements.begin(), elements.size()});
}

std::uint64_t fill_up(List& list) {
  std::uint64_t count = 0;
  while (!list.try_push(right, make_payload(count, 200))) ++count;
  return count;
}

class ListTest : public StoreTest {
 protected:
  [[nodiscard]] std::size_t files() const {
    return static_cast<std::size_t>(std::ranges::count_if(
        std::filesystem::directory_iterator(path),
        [](const auto& file) { return file.path().extension() == ".stream"; }));
  }
  [[nodiscard]] std::uint64_t memory() const {
    struct stat status {};
    EXPECT_EQ(::stat((path / "q.stream").c_str(), &status), 0);
    return static_cast<std::uint64_t>(status.st_blocks) * 512;
  }

  List list = store.list("q");
};

TEST_F(ListTest, RandomCallsAgreeWithAPlainSequence) {
  std::mt19937 random(1);
  const auto below = [&](unsigned bound) { return static_cast<unsigned>(random() % bound); };
  // Several handles, since each remembers where it has been.
  std::vector<std::vector<List>> handles;
  while (handles.size() < 3) {
    handles.push_back({attach().list("a", {64 * kib}), attach().list("b", {64 * kib})});
  }
  ListModel model;
  for (int step = 0; step < 60'000; ++step) {
    ListCall call = random_list_call(below, 8);
    if (call.kind == ListCall::pop && below(16) == 0) call.count = below(80) + 1;
    const Answer answer = make_call(handles[below(3)], call, 600);
    ASSERT_TRUE(explains(model, call, answer)) << "step " << step << ": " << call.text(answer);
  }
}

TEST_F(ListTest, ElementsAreAnyBytesUpToTheLimit) {
  const Texts elements{"", std::string("a\0b", 3), make_payload(1, limits::entry_bytes)};
  for (const std::string& element : elements) list.push(right, element);
  EXPECT_EQ(list.at(-3), "");
  EXPECT_EQ(list.at(3), std::nullopt);
  EXPECT_EQ(list.at(INT64_MIN), std::nullopt);
  EXPECT_TRUE(texts(list.range(INT64_MIN, INT64_MAX)) == elements);
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { list.push(left, elements[2] + "x"); }, {"list"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { list.push_batch(left, {}); }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { list.pop_batch(left, {.count = 0}); }));
  EXPECT_EQ(list.length(), 3U);
}

// If a call took time in proportion to what lies in the list or has left it, this would take hours.
TEST_F(ListTest, BothEndsStayQuickWithAMillionElements) {
  constexpr int size = 1'000'000;
  for (int number = 0; number < size; ++number) list.push(left, std::to_string(number));
  for (int number = size; number < size + size / 4; ++number) {
    list.push(right, "right");
    push_all(list, left, {"top", "top"});
    ASSERT_EQ(list.pop(left), "top");
    ASSERT_EQ(list.pop(left), "top");
    ASSERT_EQ(list.pop(right), "right");
    const int turn = number - size;
    ASSERT_EQ(list.at(0), std::to_string(size - 1 - turn));
    ASSERT_EQ(list.pop(left), std::to_string(size - 1 - turn));
    ASSERT_EQ(list.at(-1), std::to_string(turn));
    ASSERT_EQ(list.pop(right), std::to_string(turn));
    ASSERT_EQ(list.length(), size - 2 * (turn + 1));
  }
  EXPECT_EQ(list.trim(1, 0), size / 2);
  EXPECT_LT(memory(), 8 * mib);
}

// Gaps of many sizes, within segments and across them, which grow as the elements between go.
TEST_F(ListTest, ScansPassOverGapsAndMissNothing) {
  std::mt19937 random(1);
  Texts model;
  for (int number = 0; number < 400; ++number) {
    const Side side = random() % 3 == 0 ? left : right;
    list.push(side,
              *model.insert(side == left ? model.begin() : model.end(), std::to_string(number)));
    for (auto gap = random() % (1U << random() % 11); gap > 0; --gap) {
      list.push(side, "gone");
      ASSERT_EQ(list.pop(side), "gone");
    }
  }
  while (!model.empty()) {
    ASSERT_EQ(texts(list.range()), model);
    ASSERT_EQ(texts(list.range(1, -1)), Texts(model.begin() + 1, model.end()));
    const auto chosen = model.begin() + static_cast<std::ptrdiff_t>(random() % model.size());
    ASSERT_EQ(list.remove(*chosen, all, random() % 2 == 0 ? left : right), 1U);
    model.erase(chosen);
  }
  EXPECT_LT(memory(), 4 * mib);
}

TEST_F(ListTest, AnOldElementHoldsOneSegment) {
  list.push(right, "bottom");
  for (int round = 0; round < 100'000; ++round) {
    list.push(right, make_payload(1, 200));
    ASSERT_TRUE(list.pop(right));
  }
  EXPECT_LT(memory(), 256 * kib);
  EXPECT_EQ(list.pop(right), "bottom");
}

TEST_F(ListTest, FullListRefusesOrWaitsAndDropsNothing) {
  list = store.list("q", {limits::min_capacity});
  const std::uint64_t count = fill_up(list);
  const std::string next = make_payload(count, 200);
  EXPECT_EQ(list.try_push(left, next, {.block = 1ms}), Errc::full);
  EXPECT_TRUE(fails_with(Errc::full, [&] { list.push(left, next); }, {"list \"q\"", "pop"}));
  Child pusher([&] { list.push(right, next, {.block = forever}); });
  pusher.await_sleep();
  EXPECT_EQ(keys(list.pop_batch(left, {.count = count})), run_of(0, count));
  EXPECT_TRUE(pusher.succeeds());
  EXPECT_EQ(list.pop(left), next);
}

TEST_F(ListTest, AMoveToTheSameEndNeedsNoRoom) {
  list = store.list("q", {limits::min_capacity});
  const std::uint64_t count = fill_up(list);
  EXPECT_EQ(list.move_to(list, left, left), make_payload(0, 200));
  EXPECT_EQ(list.move_to(list, right, right), make_payload(count - 1, 200));
  EXPECT_TRUE(fails_with(Errc::full, [&] { list.move_to(list, left, right); }));
  EXPECT_EQ(keys(list.range()), run_of(0, count));
}

TEST_F(ListTest, SleepersAreServedOldestFirstHoweverLongTheySleep) {
  std::vector<Child> poppers;
  for (const char* const expected : {"e", "d", "c", "b", "a"}) {
    poppers.emplace_back([&] { EXPECT_EQ(list.pop(left, {.block = forever}), expected); });
    poppers.back().await_sleep();
  }
  std::this_thread::sleep_for(1100ms);  // Past their tick.
  for (const char* const element : {"e", "d", "c", "b", "a"}) {
    for (const Child& popper :
         std::span(poppers).subspan(static_cast<std::size_t>('e' - *element))) {
      popper.await_sleep();
    }
    list.push(left, element);
    EXPECT_TRUE(poppers[static_cast<std::size_t>('e' - *element)].succeeds());
  }
}

TEST_F(ListTest, WaitsEndOnTimeAndOnRequest) {
  List other = store.list("other");
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(list.pop(left, {.block = 20ms}));
  EXPECT_FALSE(list.move_to(other, left, left, {.block = 20ms}));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 40ms);
  std::jthread popper([copy = list](const std::stop_token& stop) mutable {
    EXPECT_FALSE(copy.pop(left, {.block = forever, .stop = stop}));
  });
}

TEST_F(ListTest, HandlesAndSleepersOutliveDeletion) {
  Child popper([&] { EXPECT_EQ(store.list("idle").pop(left, {.block = forever}), "late"); });
  popper.await_sleep();
  list.push(left, "a");
  const Batch held = list.range();
  EXPECT_TRUE(store.keys().remove("q"));
  EXPECT_FALSE(store.keys().remove("idle"));
  EXPECT_EQ(list.length(), 0U);
  list.push(left, "b");
  EXPECT_EQ(attach().list("q").pop(right), "b");
  EXPECT_EQ(texts(held), Texts{"a"});
  store.list("idle").push(left, "late");
  EXPECT_TRUE(popper.succeeds());
}

TEST_F(ListTest, NameIsAListOnlyWhileThatHasElements) {
  list.push(left, "a");
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { store.stream("q"); }));
  list.pop(left);
  const Stream stream = store.stream("q");
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { list.push(left, "b"); }));
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { list.pop(left); }));
  stream.destroy();
  list.push(left, "c");
  EXPECT_EQ(list.length(), 1U);
}

TEST_F(ListTest, EmptyListsLeaveNoFiles) {
  EXPECT_FALSE(list.pop(left));
  EXPECT_EQ(files(), 0U);
  for (int number = 0; number < 100; ++number) {
    const std::string name = "reply:" + std::to_string(number);
    store.list(name).push(left, "done");
    EXPECT_EQ(store.list(name).pop(left, {.block = forever}), "done");
  }
  EXPECT_EQ(files(), 0U);

  for (int number = 0; number < 300; ++number) {
    const Child waiter([&] { store.list(std::to_string(number)).pop(left, {forever, {}, {}}); });
    waiter.await_sleep();
  }
  EXPECT_LT(files(), 100U) << "the files of killed sleepers pile up";
}

TEST_F(ListTest, ASelectorSleepsOnAnyNumberOfEmptyLists) {
  std::vector<List> lists;
  Selector selector;
  for (int number = 0; number < 500; ++number) {
    selector.add(lists.emplace_back(store.list(std::to_string(number))));
  }
  EXPECT_EQ(selector.wait({}).size(), 0U);
  // Another process makes files between two waits, when nobody is asleep.
  Child other([&] {
    for (int number = 0; number < 200; ++number) attach().list("brief").pop(left, {.block = 1ns});
  });
  EXPECT_TRUE(other.succeeds());
  EXPECT_EQ(selector.wait({}).size(), 0U);
  attach().list("7").push(left, "a");
  EXPECT_TRUE(std::ranges::equal(selector.wait({}), std::array{7U}));
}

TEST_F(ListTest, FilesThatALivingProcessHasFinishedWithAreSwept) {
  for (int number = 0; number < 300; ++number) {
    const std::string name = std::to_string(number);
    store.list(name).push(left, "a");
    const Batch outlives_its_handle = store.list(name).pop_batch(left);
  }
  EXPECT_LT(files(), 100U);
}

TEST_F(ListTest, AListThatHasLeftAnEventLoopCanLoseItsFile) {
  Selector selector;
  const std::size_t member = selector.add(list);
  static_cast<void>(selector.descriptor());
  EXPECT_TRUE(selector.wait({}).empty());
  selector.remove(member);
  EXPECT_TRUE(selector.wait({}).empty());
  list = store.list("other");
  EXPECT_EQ(files(), 0U);
}

TEST_F(ListTest, MoveThatCannotBeMadeChangesNothing) {
  List small = store.list("small", {limits::min_capacity});
  List stream = store.list(store.stream("s").name());
  List foreign = Store::open((scratch.path() / "other").native()).list("q");
  EXPECT_FALSE(list.move_to(stream, left, left));
  const Texts elements{make_payload(1, 200), make_payload(2, 9 * kib)};
  push_all(list, right, {elements[0], elements[1]});
  const std::uint64_t count = fill_up(small);
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { list.move_to(stream, left, left); }));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { list.move_to(foreign, left, left); }));
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { list.move_to(small, right, left); }));
  EXPECT_TRUE(fails_with(Errc::full, [&] { list.move_to(small, left, left); }, {"small"}));
  EXPECT_TRUE(fails_with(Errc::full, [&] { small.move_to(small, left, right); }));
  EXPECT_EQ(texts(list.range()), elements);

  Child mover(
      [&] { EXPECT_EQ(list.move_to(small, left, right, {.block = forever}), elements[0]); });
  mover.await_sleep();
  EXPECT_EQ(small.pop_batch(left, {.count = count}).size(), count);
  EXPECT_TRUE(mover.succeeds());
  EXPECT_EQ(small.pop(left), elements[0]);
}

TEST_F(ListTest, SelectorWaitsOnListsThatComeAndGo) {
  List other = store.list("other");
  Selector selector;
  selector.add(list);
  selector.add(other);
  pollfd watched{selector.descriptor(), POLLIN, 0};
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(selector.wait({}).empty());
    attach().list("other").push(left, "a");
    EXPECT_EQ(::poll(&watched, 1, 60'000), 1);
    EXPECT_TRUE(std::ranges::equal(selector.wait({}), std::array{1U}));
    if (round == 0) store.keys().remove("other");
    EXPECT_EQ(other.pop(left).has_value(), round == 1);
  }
}

TEST_F(ListTest, RecordsAndElementStatesAloneAreTheTruth) {
  std::vector<List> lists{store.list("q"), store.list("other")};
  ListModel model;
  for (const ListCall& call :
       {calls::push(left, run_of(0, 500)), calls::push(right, run_of(0, 500)),
        calls::pop(left, 150), calls::remove(7, all, left), calls::move(right, 1, left)}) {
    ASSERT_TRUE(explains(model, call, make_call(lists, call, 200)));
  }
  lists.clear();
  const std::array<char, sizeof(format::ListHeader)> zeroes{};
  const int file = ::open((path / "q.stream").c_str(), O_WRONLY | O_CLOEXEC);
  EXPECT_GT(::pwrite(file, zeroes.data(), zeroes.size(), offsetof(format::StreamHeader, list)), 0);
  ::close(file);
  EXPECT_EQ(list.length(), model[0].size());
  EXPECT_EQ(keys(list.pop_batch(left, {.count = all})), model[0]);
}

TEST_F(ListTest, DamageToTheStateWordOrElementStatesIsAnErrorAndNeverAHang) {
  std::mt19937_64 random(1);
  const auto below = [&](unsigned bound) { return static_cast<unsigned>(random() % bound); };
  int noticed = 0;
  for (int round = 0; round < 600; ++round) {
    std::vector<List> lists{store.list("q", {limits::min_capacity}), store.list("other")};
    lists[0].push(left, make_payload(0, 16));
    for (int step = 0; step < 20; ++step) make_call(lists, random_list_call(below, 4), 16);
    const int file = ::open((path / "q.stream").c_str(), O_WRONLY | O_CLOEXEC);
    const std::uint64_t word = random() >> (round % 2 == 0 ? below(64) : 60);
    const std::size_t first_state = sizeof(format::StreamFront) + format::page_bytes + 64;
    const std::size_t offset =
        round % 3 == 0 ? first_state + 8 * below(20)
                       : offsetof(format::StreamHeader, list) + 8 * below(6) +
                             (below(4) == 0 ? offsetof(format::ListHeader, push_watermark) : 0);
    EXPECT_EQ(::pwrite(file, &word, sizeof word, static_cast<off_t>(offset)), 8);
    ::close(file);
    try {
      for (int step = 0; step < 20; ++step) make_call(lists, random_list_call(below, 4), 16);
      while (lists[0].move_to(lists[1], left, left)) {
      }
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Errc::corrupt) << error.what();
      ++noticed;
    }
    store.keys().remove("q");
    store.keys().remove("other");
    ASSERT_EQ(files(), 0U) << "round " << round;
  }
  EXPECT_GT(noticed, 100);
}

TEST_F(ListTest, LongCallsFinishAmongBusyPoppers) {
  constexpr std::uint64_t size = 200'000;
  for (std::uint64_t key = 0; key < size; ++key) list.push(right, make_payload(key, 16));
  const Child rotator([&] {
    for (;;) list.move_to(list, left, right);
  });
  ASSERT_TRUE(eventually([&] { return list.at(0) != make_payload(0, 16); }));
  for (std::uint64_t round = 0; round < 5; ++round) {
    Keys64 seen = keys(list.range());
    std::rotate(seen.begin(), std::min_element(seen.begin(), seen.end()), seen.end());
    ASSERT_TRUE(seen == run_of(round, size - round));
    ASSERT_EQ(list.remove(make_payload(round, 16)), 1U);
  }
  EXPECT_EQ(list.trim(0, size / 2 - 1), size / 2 - 5);
}

TEST_F(ListTest, ShortReadsSeeOneMomentAmongBusyPoppers) {
  constexpr std::uint64_t size = 5000;
  for (std::uint64_t key = 0; key < size; ++key) list.push(right, make_payload(key, 16));
  const Child rotator([&] {
    for (;;) list.move_to(list, left, right);
  });
  ASSERT_TRUE(eventually([&] { return list.at(0) != make_payload(0, 16); }));
  for (int round = 0; round < 2000; ++round) {
    const Keys64 seen = keys(round % 2 == 0 ? list.range(500, 999) : list.range(-1000, -501));
    ASSERT_EQ(seen.size(), 500U);
    for (std::size_t at = 1; at < seen.size(); ++at) ASSERT_EQ(seen[at], (seen[0] + at) % size);
  }
}

TEST_F(ListTest, MoversThatAreKilledAndStoppedLoseAndDoubleNothing) {
  std::vector<List> lists{list, store.list("b"), store.list("c")};
  for (std::uint64_t key = 0; key < 5; ++key) list.push(right, make_payload(key, 700));
  const SharedArray<std::atomic<std::uint64_t>> moves(1);
  std::mt19937 random(1);
  const auto start_mover = [&] {
    return std::make_unique<Child>([&, own = std::mt19937(random())]() mutable {
      const auto side = [&] { return own() % 2 == 0 ? left : right; };
      for (;;) {
        List& source = lists[own() % 3];
        if (source.move_to(lists[own() % 3], side(), side())) ++moves[0];
        if (own() % 64 == 0) source = List(source);
      }
    });
  };
  std::array movers{start_mover(), start_mover(), start_mover()};
  for (int round = 0; round < 100; ++round) {
    std::unique_ptr<Child>& victim = movers.at(random() % 3);
    victim->pause();
    const std::uint64_t goal = moves[0] + 100;
    ASSERT_TRUE(eventually([&] { return moves[0] >= goal; }));
    if (round % 2 == 0) {
      victim = start_mover();
    } else {
      victim->resume();
    }
  }
  for (auto& mover : movers) mover.reset();
  Keys64 found;
  for (List& one : lists) static_cast<void>(one.length());  // Finishes the moves of the dead.
  for (List& one : lists) push_on(found, right, keys(one.range()));
  std::ranges::sort(found);
  EXPECT_EQ(found, run_of(0, 5));
}

}  // namespace
}  // namespace shmq::test
