// Consumer groups.
#include <algorithm>
#include <atomic>
#include <thread>

#include "support/support.hpp"

namespace shmq::test {
namespace {

class GroupTest : public StoreTest {
 protected:
  GroupTest() {
    for (std::uint64_t key = 0; key < 10; ++key) add_keyed(stream, key, 64, {.id = Id{key + 1}});
  }

  Stream stream = store.stream("s");
  Group group = stream.group("g");
  Consumer alice = group.consumer("alice");
  Consumer bob = group.consumer("bob");
};

TEST_F(GroupTest, ConsumersShareEntriesAndGroupsEachGetAll) {
  EXPECT_EQ(keys(alice.read({.count = 3})), run_of(0, 3));
  EXPECT_EQ(keys(bob.read({.count = 2})), run_of(3, 2));
  EXPECT_EQ(group.lag(), 5U);
  EXPECT_EQ(keys(stream.group("other").consumer("alice").read()), run_of(0, 10));

  const PendingSummary summary = group.pending_summary();
  EXPECT_EQ(std::tie(summary.count, summary.first, summary.last), std::tuple(5U, Id{1}, Id{5}));
  ASSERT_EQ(summary.consumers.size(), 2U);
  EXPECT_EQ(summary.consumers[1].consumer, "bob");
  EXPECT_EQ(summary.consumers[1].count, 2U);
  EXPECT_EQ(group.pending({.consumer = "alice"}).size(), 3U);
  EXPECT_EQ(group.pending({.first = Id{2}, .last = Id{4}}).size(), 3U);
  EXPECT_EQ(group.pending({.count = 1}).size(), 1U);
  EXPECT_TRUE(group.pending({.consumer = "nobody"}).empty());
}

TEST_F(GroupTest, AGroupStartsWhereItIsToldAndOnlyAtCreation) {
  Consumer now = stream.group("now", Start::now()).consumer("c");
  Consumer middle = stream.group("middle", Start::after(Id{8})).consumer("c");
  Consumer future = stream.group("future", Start::after(Id{11})).consumer("c");
  add_keyed(stream, 10, 64, {.id = Id{11}});
  EXPECT_TRUE(future.read().empty());
  add_keyed(stream, 11, 64, {.id = Id{12}});
  stream.group("now", Start::oldest());

  EXPECT_EQ(keys(now.read()), run_of(10, 2));
  EXPECT_EQ(keys(middle.read()), run_of(8, 4));
  const Batch batch = future.read();
  EXPECT_EQ(keys(batch), run_of(11, 1));
  EXPECT_EQ(batch.missed(), 0U);
  EXPECT_TRUE(fails_with(Errc::group_exists, [&] { stream.create_group("now"); }, {"\"now\""}));
}

TEST_F(GroupTest, AnEntryIsAcknowledgedOnceByAnyone) {
  alice.read({.count = 4});
  EXPECT_TRUE(bob.ack(Id{3}));
  EXPECT_FALSE(alice.ack(Id{3}));
  EXPECT_FALSE(alice.ack(Id{5})) << "undelivered";
  EXPECT_FALSE(alice.ack(Id{1, 1})) << "no such entry";
  EXPECT_EQ(group.ack(std::vector<Id>{{4}, {1}, {1}, Id::max(), Id::min()}), 2U);
  EXPECT_EQ(keys(alice.read_pending()), run_of(1, 1));
  EXPECT_EQ(keys(bob.read()), run_of(4, 6));
  EXPECT_EQ(stream.length(), 10U);
}

TEST_F(GroupTest, AKilledConsumerFindsItsEntriesAfterARestart) {
  Child worker([&] {
    Consumer me = attach().stream("s").group("g").consumer("worker");
    const Batch batch = me.read({.count = 4});
    me.ack(batch[1].id());
    stop_here();
  });
  worker.await_pause();
  worker.kill();

  Consumer again = attach().stream("s").group("g").consumer("worker");
  const Batch batch = again.read_pending();
  ASSERT_EQ(keys(batch), (std::vector<std::uint64_t>{0, 2, 3}));
  EXPECT_EQ(batch[0].deliveries(), 2U);
  EXPECT_EQ(keys(again.read_pending(Id{1}, 1)), run_of(2, 1));
  EXPECT_EQ(again.ack(batch), 3U);
  EXPECT_EQ(keys(again.read()), run_of(4, 6));
}

TEST_F(GroupTest, NoAckLeavesNothingPending) {
  alice.read({.count = 1});
  EXPECT_EQ(keys(bob.read_no_ack()), run_of(1, 9));
  EXPECT_EQ(group.pending_summary().count, 1U);
  EXPECT_EQ(group.lag(), 0U);
}

TEST_F(GroupTest, AClaimMovesOnlyIdleEntriesAndResetsTheirIdleTime) {
  alice.read({.count = 2});
  const std::vector<Id> wanted{{2}, {1}, {7}};
  EXPECT_TRUE(bob.claim(wanted, 1h).empty());
  std::this_thread::sleep_for(30ms);
  const std::chrono::milliseconds idle = group.pending()[0].idle;
  EXPECT_GE(idle, 29ms);

  const auto start = std::chrono::system_clock::now();
  EXPECT_EQ(keys(bob.claim(wanted, 25ms)), (std::vector<std::uint64_t>{1, 0}));
  const PendingEntry entry = group.pending()[0];
  EXPECT_LE(entry.idle, std::chrono::system_clock::now() - start + 1ms);
  EXPECT_EQ(std::tie(entry.consumer, entry.deliveries), std::tuple("bob", 2U));
  EXPECT_TRUE(alice.read_pending().empty());
  EXPECT_TRUE(group.pending({.min_idle = 1h}).empty());
}

TEST_F(GroupTest, TrimmedEntriesStayPendingWithoutTheirBodies) {
  alice.read({.count = 2});
  for (std::uint64_t key = 0; key < 5000; ++key) add_keyed(stream, key, 64, {.max_length = 1});
  const Batch batch = alice.read_pending();
  ASSERT_EQ(ids(batch), (std::vector<Id>{{1}, {2}}));
  EXPECT_TRUE(batch[0].is_trimmed());
  EXPECT_EQ(batch[0].begin(), batch[0].end());
  EXPECT_TRUE(alice.ack(Id{1}));
  EXPECT_TRUE(bob.claim(std::vector<Id>{{2}}).empty());
  EXPECT_EQ(group.pending_summary().count, 0U);
  EXPECT_EQ(bob.read().missed(), 5007U);
}

TEST_F(GroupTest, SeekingBackKeepsPendingEntriesUntilTheyAreRedelivered) {
  alice.read({.count = 4});
  alice.ack(Id{1});
  alice.read_pending();
  group.seek(Start::oldest());
  EXPECT_EQ(group.pending_summary().count, 3U);
  EXPECT_EQ(keys(bob.read({.count = 2})), run_of(0, 2));
  const auto pending = group.pending();
  ASSERT_EQ(pending.size(), 4U);
  EXPECT_EQ(std::tie(pending[1].consumer, pending[1].deliveries), std::tuple("bob", 1U));
  EXPECT_EQ(std::tie(pending[2].consumer, pending[2].deliveries), std::tuple("alice", 2U));
}

TEST_F(GroupTest, ADeletedConsumersEntriesDoNotPassToItsSuccessor) {
  alice.read({.count = 3});
  EXPECT_EQ(group.delete_consumer("alice"), 3U);
  EXPECT_EQ(group.delete_consumer("alice"), 0U);
  EXPECT_TRUE(group.create_consumer("carol"));
  EXPECT_FALSE(group.create_consumer("carol"));
  EXPECT_EQ(group.consumer_names(), (std::vector<std::string>{"bob", "carol"}));
  EXPECT_EQ(group.pending_summary().count, 0U);
  EXPECT_EQ(keys(alice.read({.count = 1})), run_of(3, 1));
  EXPECT_EQ(group.pending().at(0).consumer, "alice");
}

TEST_F(GroupTest, ADestroyedGroupLeavesNothingToTheNextOfItsName) {
  alice.read();
  EXPECT_TRUE(stream.destroy_group("g"));
  EXPECT_FALSE(stream.destroy_group("g"));
  EXPECT_FALSE(stream.find_group("g"));

  const Group next = stream.group("g");
  EXPECT_TRUE(next.consumer_names().empty());
  EXPECT_EQ(keys(next.consumer("alice").read({.count = 1})), run_of(0, 1));
  EXPECT_TRUE(fails_with(Errc::no_such_group, [&] { alice.read(); }));
  EXPECT_TRUE(fails_with(Errc::no_such_group, [&] { alice.ack(Id{1}); }));
  EXPECT_TRUE(fails_with(Errc::no_such_group, [&] { group.create_consumer("x"); }));
  EXPECT_EQ(next.pending_summary().count, 1U);
}

TEST_F(GroupTest, GroupsAndConsumersReachTheirLimitsAndThenSaySo) {
  for (std::size_t number = 1; number < limits::groups_per_stream; ++number) {
    ASSERT_EQ(stream.group(std::to_string(number)).consumer("c").read().size(), 10U);
  }
  EXPECT_TRUE(fails_with(Errc::limit_reached, [&] { stream.group("more"); }, {"64", "destroy"}));
  for (std::size_t number = 2; number < limits::consumers_per_group; ++number) {
    add_keyed(stream, number);
    ASSERT_EQ(group.consumer(std::to_string(number)).read({.count = 1}).size(), 1U);
  }
  EXPECT_TRUE(fails_with(Errc::limit_reached, [&] { group.create_consumer("more"); }, {"delete"}));
  EXPECT_FALSE(group.create_consumer("alice"));
  EXPECT_EQ(group.pending_summary().consumers.size(), limits::consumers_per_group - 2);
  group.delete_consumer("alice");
  EXPECT_TRUE(group.create_consumer("more"));
}

// Alice has an entry pending and Bob's handle is open. The others read, acknowledge and go.
TEST_F(GroupTest, AFullTableReusesTheEntriesOfUnusedConsumers) {
  alice.read({.count = 1});
  alice = group.consumer("bob");
  for (std::size_t number = 0; number < 3 * limits::consumers_per_group; ++number) {
    add_keyed(stream, number);
    const std::string name = "pod " + std::to_string(number);
    const std::size_t lap = number / limits::consumers_per_group;
    if (lap == 0) {
      ASSERT_TRUE(group.create_consumer(name));  // It has no holder.
    } else {
      // Its holder either detaches or, like a gateway, lives on.
      Consumer pod = (lap == 1 ? attach().stream("s").group("g") : group).consumer(name);
      ASSERT_GT(pod.ack(pod.read({.count = all})), 0U);
    }
  }
  EXPECT_TRUE(group.create_consumer("pod 0"));
  EXPECT_FALSE(group.create_consumer("bob"));
  EXPECT_EQ(keys(group.consumer("alice").read_pending()), run_of(0, 1));
}

// Rivals reuse entries at once, beside one that is killed or paused wherever it happens to be.
TEST_F(GroupTest, NamesThatAnotherPeerHasOpenedAndClosedAreReused) {
  const Group other = attach().stream(stream.name()).group(group.name());
  for (std::size_t number = 0; number <= limits::consumers_per_group; ++number) {
    static_cast<void>(group.consumer(std::to_string(number)));
    static_cast<void>(other.consumer(std::to_string(number)));
  }
  EXPECT_LE(group.consumer_names().size(), limits::consumers_per_group);
}

TEST_F(GroupTest, NamesComeAndGoInSeveralProcessesPastTheLimit) {
  const SharedArray<std::atomic<std::uint64_t>> names(1);
  const auto churn = [&](std::uint64_t end) {
    for (std::uint64_t name = 0; (name = names[0]++) < end;) {
      add_keyed(stream, name);
      Consumer pod = group.consumer(std::to_string(name));
      pod.ack(pod.read());
    }
  };
  churn(limits::consumers_per_group);
  for (int round = 0; round < 8; ++round) {
    const std::uint64_t start = names[0];
    Child victim([&] { churn(UINT64_MAX); });
    ASSERT_TRUE(eventually([&] { return names[0] > start + 100; }));
    round % 2 == 0 ? victim.kill() : victim.pause();
    const std::uint64_t end = names[0] + 600;
    Child rival([&] { churn(end); });
    churn(end);
    ASSERT_TRUE(rival.succeeds());
  }
  const std::vector<PendingEntry> left = group.pending();
  EXPECT_EQ(std::ranges::count(left, true, &PendingEntry::released), 0);
}

TEST_F(GroupTest, NamesAreAnyBytesUpToTheLimit) {
  const std::string longest(limits::group_name_bytes, '\0');
  for (const std::string& name : {std::string(), std::string(1, '\0'), longest}) {
    EXPECT_TRUE(stream.create_group(name).create_consumer(name));
    EXPECT_EQ(stream.group(name).consumer_names(), std::vector{name});
  }
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { stream.group(longest + 'x'); }, {"255"}));
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { group.create_consumer(longest + 'x'); }));
  EXPECT_EQ(stream.group_names().size(), 4U);
}

class ClaimTest : public StoreTest {
 protected:
  using Keys = std::vector<std::uint64_t>;

  ClaimTest() {
    for (const std::uint64_t key : run_of(0, 300)) added.push_back(add_keyed(stream, key));
  }
  [[nodiscard]] std::span<const Id> entry(std::size_t key) const { return {&added.at(key), 1}; }
  [[nodiscard]] PendingEntry standing(std::size_t key) const {
    return group.pending({added[key], added[key]}).at(0);
  }
  static Time ago(std::chrono::milliseconds time) {
    return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now()) - time;
  }

  Stream stream = store.stream("s");
  Group group = stream.group("g");
  Consumer first = group.consumer("first");
  Consumer second = group.consumer("second");
  std::vector<Id> added;
};

TEST_F(ClaimTest, OptionsSetTheTimeAndTheCount) {
  first.read({.count = 2});
  const Time then = ago(2h);
  EXPECT_EQ(
      briefly(second.claim(entry(0), {}, {.delivered_at = then, .counts = false}))[0].deliveries(),
      1U);
  EXPECT_EQ(standing(0).delivered_at, then);
  EXPECT_EQ(keys(first.claim(added, 1h, {.deliveries = 9})), Keys{0});
  EXPECT_EQ(standing(0).deliveries, 9U);
  EXPECT_LT(standing(0).idle, 1h);
}

TEST_F(ClaimTest, ForceRevivesAnEntryThatScansHavePassedAndKeepsItsRoom) {
  first.ack(first.read({.count = 290}));
  ASSERT_TRUE(group.pending().empty());
  EXPECT_TRUE(second.claim(entry(5)).empty());
  EXPECT_EQ(keys(second.claim(entry(5), 1h, {.force = true})), Keys{5});
  EXPECT_EQ(group.release(entry(295), {.force = true}), 1U);
  EXPECT_EQ(group.pending_summary().count, 2U);
  EXPECT_EQ(standing(295).deliveries, 0U);

  EXPECT_EQ(first.ack(first.read({.count = all})), 10U);
  stream.set_capacity(64 * kib);
  for (const std::uint64_t key : run_of(300, 3000)) add_keyed(stream, key), first.ack(first.read());
  EXPECT_EQ(keys(second.read_pending()), Keys{5});
  EXPECT_EQ(group.pending_summary().count, 1U);
}

TEST_F(ClaimTest, AReleasedEntryIsAnyonesAtOnce) {
  first.read({.count = 4});
  EXPECT_EQ(group.release(entry(0), {.blame = Blame::none}), 1U);
  group.release(entry(1));
  group.release(entry(2), {.blame = Blame::fatal});
  EXPECT_EQ(group.release(entry(9)), 0U);
  EXPECT_EQ(group.delete_consumer("first"), 1U);
  EXPECT_EQ(std::tuple(standing(0).deliveries, standing(1).deliveries, standing(2).deliveries),
            std::tuple(0U, 1U, Entry::max_deliveries));
  EXPECT_TRUE(standing(1).released && standing(1).consumer.empty());
  EXPECT_TRUE(group.pending_summary().consumers.empty());
  EXPECT_EQ(keys(second.read({.count = 1})), Keys{4});
  EXPECT_EQ(keys(second.claim(added, 1h)), run_of(0, 3));
}

TEST_F(ClaimTest, ANewGroupInheritsNoReleasedEntry) {
  first.read({.count = 2});
  ASSERT_EQ(group.release(added), 2U);
  stream.destroy_group("g");
  const Group next = stream.create_group("next", Start::now());
  EXPECT_TRUE(next.pending().empty());
  EXPECT_TRUE(next.consumer("c").claim(added).empty());
}

TEST_F(ClaimTest, AutoClaimPagesAndDropsWhatIsGone) {
  first.read({.count = 30});
  stream.remove(added[1]);
  const AutoClaim page = second.auto_claim({.count = 3});
  EXPECT_EQ(keys(page.entries), (Keys{0, 2}));
  EXPECT_EQ(page.gone, std::vector{added[1]});
  ASSERT_EQ(page.next, added[3]);
  const AutoClaim none = second.auto_claim({.min_idle = 1h, .first = added[3], .count = 2});
  EXPECT_TRUE(none.entries.empty());
  EXPECT_EQ(none.next, added[23]);
  const AutoClaim rest = second.auto_claim({.first = added[23], .counts = false});
  EXPECT_EQ(keys(rest.entries), run_of(23, 7));
  EXPECT_EQ(rest.entries[0].deliveries(), 1U);
  EXPECT_FALSE(rest.next);
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { second.auto_claim({.count = 0}); }));
}

TEST_F(ClaimTest, ClaimIdleTakesTheReleasedAndThenTheLongestIdle) {
  first.read({.count = all});
  first.claim(entry(0), {}, {.delivered_at = ago(2h)});
  first.claim(entry(1), {}, {.delivered_at = ago(3h)});
  first.claim(entry(150), {}, {.delivered_at = ago(4h)});
  group.release(entry(299));
  const IdleClaim claimed = second.claim_idle(1h, 3);
  EXPECT_EQ(keys(claimed.entries), (Keys{299, 150, 1}));
  ASSERT_EQ(claimed.before.size(), 3U);
  EXPECT_TRUE(claimed.before[0].released);
  EXPECT_EQ(claimed.before[1].consumer, "first");
  EXPECT_GE(claimed.before[1].idle, 4h);
  EXPECT_EQ(keys(second.claim_idle(1h).entries), Keys{0});
}

TEST_F(ClaimTest, InfoFollowsReadsAndMoves) {
  const auto info = [&] {
    const GroupInfo now = group.info();
    return std::tuple(now.last_delivered_id, now.entries_read, now.lag);
  };
  EXPECT_EQ(info(), std::tuple(Id{}, 0U, 300U));
  first.read({.count = 3});
  EXPECT_EQ(info(), std::tuple(added[2], 3U, 297U));
  first.read_no_ack({.count = 2});
  group.advance_to(added[1]);
  EXPECT_EQ(info(), std::tuple(added[4], 5U, 295U));
  group.advance_to(added[9]);
  EXPECT_EQ(info(), std::tuple(added[9], 10U, 290U));
  group.seek(Start::after(added[0]), 40);
  EXPECT_EQ(info(), std::tuple(added[0], 40U, 299U));

  const std::vector<ConsumerInfo> consumers = group.consumers();
  ASSERT_EQ(consumers.size(), 2U);
  EXPECT_EQ(std::pair(consumers[0].name, consumers[0].pending), std::pair(first.name(), 3UL));
  EXPECT_GT(consumers[0].active, ago(1h));
  EXPECT_FALSE(consumers[1].active);
  EXPECT_GT(consumers[1].seen, ago(1h));
}

TEST_F(GroupTest, ABatchIsAcknowledgedOnlyInItsOwnStream) {
  const ScratchDirectory elsewhere;
  const Batch batch = alice.read();
  for (const Stream& other :
       {store.stream("t"), Store::open((elsewhere.path() / "s").native()).stream("s")}) {
    add_keyed(other, 0, 64, {.id = Id{1}});
    Consumer consumer = other.group("g").consumer("alice");
    consumer.read();
    EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { consumer.ack(batch); }, {"batch"}));
    EXPECT_EQ(other.group("g").pending_summary().count, 1U);
  }
  EXPECT_EQ(attach().stream("s").group("g").consumer("bob").ack(batch), 10U);
}

}  // namespace
}  // namespace shmq::test
