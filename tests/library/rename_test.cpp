// Store::rename for each type of key, and what it means to handles and to calls under way.
#include <fstream>
#include <thread>

#include <shmq/observer.hpp>

#include "catalog/open.hpp"
#include "catalog/rename.hpp"
#include "faults/campaign.hpp"
#include "keys/kinds.hpp"

namespace shmq::test {
namespace {

class RenameTest : public StoreTest {
 protected:
  using Names = std::vector<std::string>;

  void make(KeyType type, std::string_view name, std::string_view content) const {
    if (type == KeyType::string) space.set(name, content);
    if (type == KeyType::stream) store.stream(name).add({{"a", content}});
    if (type == KeyType::list) store.list(name).push(Side::left, content);
  }

  [[nodiscard]] std::string content(std::string_view name) const {
    if (space.type(name) == KeyType::string) return space.get(name).value();
    if (space.type(name) == KeyType::list) return store.list(name).at(0).value();
    return std::string(briefly(store.find_stream(name).value().range()).front()["a"]);
  }

  void expect_sound() const {
    for (const Finding& finding : Observer::open(path.native()).check()) {
      EXPECT_NE(finding.severity, Finding::Severity::fault) << finding.file << finding.problem;
    }
  }

  static constexpr std::array types{KeyType::string, KeyType::stream, KeyType::list};
  shmq::Keys space = store.keys();
};

TEST_F(RenameTest, AnyKeyReplacesAnyOtherAndTellsOfItAsRedisDoes) {
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe_pattern("__keyevent@0__:*");
  for (const KeyType source : types) {
    for (const KeyType target : {KeyType::none, KeyType::string, KeyType::stream, KeyType::list}) {
      space.set_events("");
      space.clear();
      make(source, "from", "kept");
      make(target, "to", "lost");
      space.expire("to", 1h);
      space.set_events("EAnoc");
      EXPECT_TRUE(attach().rename("from", "to"));

      Names expected{"new to", "rename_from from", "rename_to to"};
      if (target != KeyType::none) expected.emplace_back("overwritten to");
      if (target != KeyType::none && target != source) expected.emplace_back("type_changed to");
      Names heard;
      for (const Publication event : subscriber.receive({.count = all})) {
        heard.push_back(std::string(event.channel.substr(15)) + " " + std::string(event.payload));
      }
      EXPECT_EQ(heard, expected);
      EXPECT_EQ(space.names(), Names{"to"});
      EXPECT_EQ(space.type("to"), source);
      EXPECT_EQ(content("to"), "kept");
      EXPECT_FALSE(space.expiry("to").deadline);
      expect_sound();
    }
  }
}

TEST_F(RenameTest, AMissingKeyOrABadNameChangesNothing) {
  space.set("to", "1");
  const List emptied = store.list("emptied", {.capacity = mib});
  EXPECT_FALSE(store.rename("missing", "to"));
  EXPECT_FALSE(store.rename("emptied", "to"));
  EXPECT_FALSE(store.rename("missing", "missing"));
  EXPECT_FALSE(store.rename(std::string(3000, 'x'), "to"));
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { store.rename("to", std::string(3000, 'x')); }));
  const Stream stream = store.stream("s");
  EXPECT_TRUE(store.rename("s", "s"));
  EXPECT_TRUE(store.rename("to", "to"));
  add_keyed(stream, 0);
  EXPECT_EQ(space.names(), (Names{"s", "to"}));
}

TEST_F(RenameTest, TheDeadlineGoesAlongAndStrikesUnderTheNewName) {
  space.set_events("Ex");
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe("__keyevent@0__:expired");
  for (const KeyType type : types) {
    make(type, "from", "1");
    space.expire("from", 1h);
    const auto deadline = space.expiry("from").deadline;
    store.rename("from", "to");
    EXPECT_EQ(space.expiry("to").deadline, deadline);

    space.expire("to", 100ms);
    const std::string name = store.rename("to", "last") ? "last" : "to";  // Unless it is too late.
    const auto events = subscriber.receive({.block = patience});
    ASSERT_EQ(events.size(), 1U);
    EXPECT_EQ(events[0].payload, name);
    EXPECT_FALSE(std::filesystem::exists(path / "last.stream"));
    EXPECT_EQ(space.size(), 0U);
  }
}

TEST_F(RenameTest, AFullStreamKeepsItsEntriesAndGroupsThroughManyNames) {
  const Stream first = store.stream("s", {.capacity = 32 * kib});
  Consumer consumer = first.group("g").consumer("c");
  const std::uint64_t count = fill(first);
  EXPECT_EQ(consumer.read({.count = 3}).size(), 3U);
  const Names names{"s", "", std::string(limits::stream_name_bytes, '/'), "t", "s", "t"};
  for (std::size_t step = 0; step < 50 * names.size(); ++step) {
    const std::string& name = names[(step + 1) % names.size()];
    ASSERT_TRUE(store.rename(names[step % names.size()], name));
    ASSERT_EQ(attach().stream_names(), Names{name});
    ASSERT_EQ(Observer::open(path.native()).key(name).value().length, count);
  }
  const Stream last = store.stream("s");
  EXPECT_EQ(keys(last.range()), run_of(0, count));
  EXPECT_EQ(last.group("g").pending().size(), 3U);
  EXPECT_EQ(keys(last.group("g").consumer("c").read({.count = all})), run_of(3, count - 3));
  EXPECT_LT(last.info().memory_bytes, 128 * kib);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path), {}), 2);
  expect_sound();

  // The name has come back, but the old handles do not.
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { add_keyed(first, 0); }, {"renamed"}));
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { consumer.read(); }));
  first.destroy();
  EXPECT_EQ(last.length(), count);
}

TEST_F(RenameTest, AReservationOfTheOldNameNeverLands) {
  Reservation reservation = store.stream("from").reserve(64);
  store.rename("from", "to");
  EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { reservation.commit(); }));
  EXPECT_EQ(store.stream("to").length(), 0U);
}

TEST_F(RenameTest, PoppersThatAreBlockedOnTheNewNameAreServed) {
  constexpr int poppers = 4;
  std::vector<Child> children;
  for (int popper = 0; popper < poppers; ++popper) {
    children
        .emplace_back([&] { EXPECT_EQ(store.list("to").pop(Side::left, {.block = forever}), "x"); })
        .await_sleep();
    store.list("from").push(Side::left, "x");
  }
  EXPECT_TRUE(store.rename("from", "to"));
  for (Child& child : children) EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(space.size(), 0U);
}

TEST_F(RenameTest, ReadersThatAreBlockedOnEitherNameAreTold) {
  std::vector<Child> children;
  for (const char* name : {"from", "to"}) {
    const Stream stream = store.stream(name);
    const auto read = [&] { stream.reader(Start::now()).read({.block = forever}); };
    children.emplace_back([&] { EXPECT_TRUE(fails_with(Errc::stream_deleted, read)); })
        .await_sleep();
  }
  store.rename("from", "to");
  for (Child& child : children) EXPECT_TRUE(child.succeeds());
}

TEST_F(RenameTest, WhoeverFinishesADeadRenamersWorkMovesTheTimerAndRemovesTheString) {
  store.stream("from");
  space.expire("from", 300ms);
  space.set("to", "in the way");
  {
    peers::Peer peer(path, os::access_for({}));
    const auto log = catalog::open_log(peer, shmq::keys::key_logs(), "from");
    catalog::propose_name(*log, "to");
    catalog::link_proposed_name(*log);
  }
  EXPECT_FALSE(attach().keys().exists("from"));
  EXPECT_NE(space.type("to"), KeyType::string);
  EXPECT_TRUE(eventually(
      [&] { return !space.exists("other") && !std::filesystem::exists(path / "to.stream"); }));
}

TEST_F(RenameTest, RenamingIfFreeLeavesATakenNameAlone) {
  space.set("string", "v");
  store.stream("stream");
  for (const char* const from : {"string", "stream"}) {
    for (const char* const to : {"string", "stream"})
      EXPECT_EQ(space.rename_if_free(from, to), Renamed::name_taken);
    EXPECT_EQ(space.rename_if_free("missing", from), Renamed::no_such_key);
    EXPECT_EQ(space.rename_if_free(from, "free"), Renamed::done);
    EXPECT_EQ(space.rename_if_free("free", from), Renamed::done);
  }
  EXPECT_EQ(space.names(), (Names{"stream", "string"}));
}

TEST_F(RenameTest, ADamagedCountOfRenamesIsAnErrorAndNeverAHang) {
  for (const char generation : {'\2', '\3', '\4'}) {
    store.stream("s");
    std::fstream(path / "s.stream", std::ios::in | std::ios::out | std::ios::binary)
        .seekp(offsetof(format::StreamHeader, generation))
        .put(generation);
    EXPECT_TRUE(fails_with(Errc::corrupt, [&] { attach().stream("s"); }, {"renames"}));
    EXPECT_TRUE(space.remove("s"));
  }
}

// The usual way to take a batch of work. An element that landed late would be deleted unseen.
TEST_F(RenameTest, RenamingReadingAndDeletingABusyListLosesNothing) {
  constexpr std::uint64_t each = 5000;
  std::vector<Child> pushers;
  for (std::uint64_t pusher = 0; pusher < 3; ++pusher) {
    pushers.emplace_back([&] {
      List inbox = store.list("inbox");
      List staging = store.list("staging");
      for (std::uint64_t key = pusher * each; key < (pusher + 1) * each; ++key) {
        (pusher == 0 ? staging : inbox).push(Side::right, make_payload(key, 16));
        if (pusher == 0) staging.move_to(inbox, Side::left, Side::right);
        if (key % 16 == 0) std::this_thread::sleep_for(50us);
      }
    });
  }
  std::vector<std::uint64_t> seen;
  EXPECT_TRUE(eventually([&] {
    if (store.rename("inbox", "work")) {
      std::ranges::copy(keys(store.list("work").range()), std::back_inserter(seen));
      space.remove("work");
    }
    return seen.size() >= pushers.size() * each;
  }));
  for (Child& pusher : pushers) EXPECT_TRUE(pusher.succeeds());
  std::ranges::sort(seen);
  EXPECT_TRUE(seen == run_of(0, pushers.size() * each));
  EXPECT_EQ(space.size(), 0U);
}

}  // namespace
}  // namespace shmq::test
