// Selectors that are large enough to stop looking at their idle members.
#include "support/support.hpp"

namespace shmq::test {
namespace {

using Numbers = std::vector<std::size_t>;

class SelectorTest : public StoreTest {
 protected:
  static Numbers ready(Selector& of, const WaitOptions& options = {}) {
    const auto members = of.wait(options);
    return {members.begin(), members.end()};
  }
  /// Adds enough quiet members to make the selector large, and waits until all are idle.
  void make_idle(Selector& large) {
    Reader quiet = store.stream("quiet").reader();
    for (int member = 0; member < 20; ++member) large.add(quiet);
    for (int wait = 0; wait < 5; ++wait) ASSERT_EQ(ready(large), Numbers());
  }

  Stream stream = store.stream("s");
  Selector selector;
};

TEST_F(SelectorTest, ExactlyTheMembersWithWorkAreReadyHoweverManyThereAre) {
  std::vector<Stream> streams;
  std::vector<Reader> readers;
  for (int number = 0; number < 300; ++number)
    streams.push_back(store.stream(std::to_string(number)));
  // More than a ready set has tags.
  for (std::size_t member = 0; member < 4500; ++member)
    selector.add(readers.emplace_back(streams[member % 300].reader()));
  for (std::size_t round = 0; round < 100; ++round) {
    const std::size_t first = round * 7 % 150;
    const std::size_t second = 150 + round * 11 % 150;
    Numbers expected;
    for (std::size_t base = 0; base < 4500; base += 300)
      expected.insert(expected.end(), {base + first, base + second});
    add_keyed(streams[first], round);
    add_keyed(streams[second], round);
    ASSERT_EQ(ready(selector), expected);
    ASSERT_EQ(ready(selector), expected) << "a member stays ready until it is read";
    for (const std::size_t member : expected) readers[member].read();
  }
}

TEST_F(SelectorTest, EveryKindOfIdleMemberIsReadyAtOnce) {
  Reader reader = stream.reader();
  Consumer consumer = store.stream("jobs").group("g").consumer("c");
  List list = store.list("l");
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe("news");
  const Numbers members{selector.add(reader), selector.add(consumer), selector.add(list),
                        selector.add(subscriber)};
  make_idle(selector);

  const Store other = attach();
  add_keyed(other.stream("s"), 0);
  add_keyed(other.stream("jobs"), 0);
  other.list("l").push(Side::left, "x");
  other.publish("news", "x");
  EXPECT_EQ(ready(selector), members);
}

TEST_F(SelectorTest, AnIdleMemberIsReadyAfterASeekOrADeletion) {
  add_keyed(stream, 0);
  Reader reader = stream.reader(Start::now());
  Reader doomed = store.stream("doomed").reader();
  selector.add(reader);
  selector.add(doomed);
  make_idle(selector);
  reader.seek(Start::oldest());
  EXPECT_EQ(ready(selector), Numbers{0});
  attach().stream("doomed").destroy();
  EXPECT_EQ(ready(selector), (Numbers{0, 1}));
}

TEST_F(SelectorTest, AForkedChildAndItsParentBothHearOfIdleMembers) {
  Reader reader = stream.reader();
  selector.add(reader);
  make_idle(selector);
  Child child([&] { EXPECT_EQ(ready(selector, {.block = patience}), Numbers{0}); });
  child.await_sleep();
  add_keyed(stream, 0);
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(ready(selector), Numbers{0});
}

TEST_F(SelectorTest, TheTicketsOfKilledSelectorsKeepNoEmptyListsFile) {
  Child killed([&] {
    std::vector<Selector> many(16);  // One on each of the store's first doorbells.
    List list = store.list("l");
    for (Selector& one : many) one.add(list), make_idle(one);
    stop_here();
  });
  killed.await_pause();
  killed.kill();
  make_idle(selector);  // It takes over one of those doorbells.
  ASSERT_TRUE(std::filesystem::exists(path / "l.stream"));
  EXPECT_FALSE(store.list("l").pop(Side::left));
  EXPECT_FALSE(std::filesystem::exists(path / "l.stream"));
}

TEST_F(SelectorTest, IdleMembersLeaveRoomForSleepers) {
  Reader reader = stream.reader();
  for (std::size_t member = 0; member < limits::sleepers_per_store + 100; ++member)
    selector.add(reader);
  for (int wait = 0; wait < 5; ++wait) ASSERT_EQ(ready(selector), Numbers());
  Child sleeper([&] { EXPECT_EQ(stream.reader().read({.block = patience}).size(), 1U); });
  sleeper.await_sleep();
  add_keyed(stream, 0);
  EXPECT_TRUE(sleeper.succeeds());
  EXPECT_EQ(ready(selector).size(), limits::sleepers_per_store + 100);
}

}  // namespace
}  // namespace shmq::test
