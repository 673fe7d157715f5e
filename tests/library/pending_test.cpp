// Queries on long pending lists. They answer from an index in the process, and are held here
// against the whole list, which Group::pending() reads from the delivery states.
#include <algorithm>
#include <map>
#include <random>

#include "support/support.hpp"

namespace shmq::test {
namespace {

using Pendings = std::vector<PendingEntry>;

std::vector<Id> ids_of(const Pendings& entries, std::size_t count = all) {
  std::vector<Id> result;
  for (const PendingEntry& entry : entries) result.push_back(entry.id);
  result.resize(std::min(count, result.size()));
  return result;
}

class PendingTest : public StoreTest, public ::testing::WithParamInterface<unsigned> {
 protected:
  std::uint64_t below(std::uint64_t limit) { return random() % limit; }
  std::string some_name() { return std::to_string(below(below(3) == 0 ? 6 : 2)); }
  Id some_id() { return Id{added - below(std::min<std::uint64_t>(added, 20'000))}; }
  std::vector<Id> some_ids() {
    std::vector<Id> run{some_id()};
    for (auto more = below(below(8) == 0 ? 5000 : 3); more > 0; --more)
      run.push_back({run.back().ms + 1});
    return run;
  }

  void add(std::uint64_t count) {
    for (; count > 0; --count) stream.add({{"k", "v"}}, {.id = Id{++added}});
  }

  // All changes go through another attachment, as another process's would.
  void change() {
    Consumer consumer = other.consumer(some_name());
    const std::uint64_t choice = below(100);
    if (choice < 20) {
      add(below(3000));
      while (!consumer.read({.count = 1 + below(600)}).empty())
        consumer = other.consumer(some_name());
    } else if (choice < 35) {
      add(below(10));
      const Batch batch = consumer.read({.count = 1 + below(20)});
      compare_summary();
      if (!batch.empty()) consumer.ack(batch.back().id());
    } else if (choice < 55) {
      other.ack(some_ids());
    } else if (choice < 70) {
      const Time long_ago(std::chrono::milliseconds(1 + below(5)));
      consumer.claim(some_ids(), {}, {.delivered_at = long_ago});
    } else if (choice < 78) {
      other.release(some_ids());
    } else if (choice < 84) {
      consumer.read_pending(some_id(), 1 + below(100));
    } else if (choice < 90) {
      stream.remove(some_ids());
    } else if (choice < 92) {
      stream.trim_before(some_id());
    } else if (choice < 94) {
      other.delete_consumer(some_name());
    } else if (choice < 97) {
      other.seek(Start::after(some_id()));
    } else {
      other.release(std::array{some_id()}, {.force = true});
    }
  }

  void compare_summary() {
    const Pendings truth = group.pending();
    std::map<std::string, std::uint64_t> expected;
    for (const PendingEntry& entry : truth) {
      if (!entry.released) ++expected[entry.consumer];
    }
    const PendingSummary summary = group.pending_summary();
    ASSERT_EQ(summary.count, truth.size());
    ASSERT_EQ(summary.first, truth.empty() ? Id{} : truth.front().id);
    ASSERT_EQ(summary.last, truth.empty() ? Id{} : truth.back().id);
    std::map<std::string, std::uint64_t> shares;
    for (const auto& share : summary.consumers) shares[share.consumer] = share.count;
    ASSERT_EQ(shares, expected);
    for (const ConsumerInfo& one : group.consumers()) ASSERT_EQ(one.pending, expected[one.name]);
    most_pending = std::max(most_pending, summary.count);
  }

  void compare_filtered() {
    const PendingQuery query{.first = below(2) == 0 ? Id::min() : some_id(),
                             .count = 1 + below(300),
                             .consumer = some_name(),
                             .min_idle = below(2) == 0 ? 0h : 1h};
    Pendings truth = group.pending({.first = query.first});
    std::erase_if(truth, [&](const PendingEntry& entry) {
      return entry.consumer != query.consumer || entry.idle < query.min_idle;
    });
    ASSERT_EQ(ids_of(group.pending(query)), ids_of(truth, query.count));
    if (query.min_idle != 0h) return;
    const Id after = query.first.previous().value_or(Id::min());
    ASSERT_EQ(ids(group.consumer(*query.consumer).read_pending(after, query.count)),
              ids_of(truth, query.count));
  }

  // The list does not show when an entry was released, so those are all claimed first.
  void compare_idle_claim() {
    const std::vector<Id> present = ids(stream.range());
    const std::chrono::hours min_idle(below(2));
    Pendings truth = group.pending();
    std::erase_if(truth, [&](const PendingEntry& entry) {
      return entry.idle < min_idle || !std::ranges::binary_search(present, entry.id);
    });
    std::ranges::stable_sort(truth, {}, &PendingEntry::delivered_at);
    const auto released = std::ranges::count(truth, true, &PendingEntry::released);
    const std::size_t count = static_cast<std::size_t>(released) + 1 + below(20);
    const IdleClaim claim = group.consumer(some_name()).claim_idle(min_idle, count);
    std::vector<Id> claimed = ids(claim.entries);
    ASSERT_GE(std::ssize(claimed), released);
    std::sort(claimed.begin(), claimed.begin() + released);
    ASSERT_EQ(claimed, ids_of(truth, count));
  }

  std::mt19937_64 random{GetParam()};
  Stream stream = store.stream("s", {.capacity = mib, .policy = Policy::drop_oldest});
  Group group = stream.group("g");
  Group other = attach().stream("s").group("g");
  std::uint64_t added = 0;
  std::uint64_t most_pending = 0;
};

TEST_P(PendingTest, QueriesAgreeWithTheWholeList) {
  add(1);
  for (int step = 0; step < 150 && !HasFailure(); ++step) {
    for (auto changes = 1 + below(3); changes > 0; --changes) change();
    const std::uint64_t choice = below(4);
    if (choice < 2) compare_summary();
    if (choice == 2) compare_filtered();
    if (choice == 3) compare_idle_claim();
  }
  EXPECT_GT(most_pending, 8192U) << "the list never spanned several chunks";
  EXPECT_GT(group.info().dropped, 0U);
}

INSTANTIATE_TEST_SUITE_P(Seed, PendingTest, ::testing::Range(0U, 4U));

}  // namespace
}  // namespace shmq::test
