// Random calls from one thread, each compared with a plain model of a stream and its groups.
#include <algorithm>
#include <map>
#include <random>

#include "support/support.hpp"

namespace shmq::test {
namespace {

struct Delivery {
  std::string consumer;
  std::uint32_t count = 1;
};

struct GroupModel {
  Id last;
  std::map<Id, Delivery> pending;
};

class ModelTest : public StoreTest, public ::testing::WithParamInterface<unsigned> {
 protected:
  std::uint64_t below(std::uint64_t limit) { return random() % limit; }
  std::string some_consumer() { return std::to_string(below(3)); }
  Id some_id() {
    return added.empty()
               ? Id{1, 1}
               : added[added.size() - 1 -
                       below(std::min<std::size_t>(added.size(), below(4) == 0 ? 100'000 : 300))];
  }

  std::vector<std::uint64_t> keys_after(Id after, std::size_t count) const {
    std::vector<std::uint64_t> found;
    for (auto at = entries.upper_bound(after); at != entries.end() && found.size() < count; ++at) {
      found.push_back(at->second);
    }
    return found;
  }

  void add() {
    const std::size_t count = below(4) == 0 ? 1 + below(40) : 1;
    const std::size_t size = below(50) == 0 ? below(count == 1 ? 9000 : 200) : below(100);
    std::vector<std::string> payloads;
    std::vector<Message> messages;
    for (std::size_t i = 0; i < count; ++i)
      payloads.push_back(make_payload(added.size() + i, size));
    for (const std::string& payload : payloads) messages.push_back(Message::raw(payload));
    const Id first{(added.empty() ? 0 : added.back().ms) + 1, below(3)};
    const auto result = stream.try_add_batch(messages, {.id = first});
    forget_recycled();
    if (!result) {
      ASSERT_EQ(result.error, Errc::full);
      return;
    }
    for (std::uint64_t i = 0; i < count; ++i) {
      entries[{first.ms, first.seq + i}] = added.size();
      added.push_back({first.ms, first.seq + i});
    }
    ASSERT_EQ(result.value, added.back());
  }

  // The model cannot know which entries went, but can check that each was allowed to.
  void forget_recycled() {
    const std::uint64_t used = stream.info().used_bytes;
    ASSERT_LE(used, capacity);
    const std::vector<Id> remaining =
        ids(stream.range({.last = added.empty() ? Id{} : added.back()}));
    if (remaining.size() != entries.size()) {
      std::erase_if(entries, [&](const auto& entry) {
        if (std::ranges::binary_search(remaining, entry.first)) return false;
        for (const auto& [name, group] : groups) {
          EXPECT_TRUE(entry.first <= group.last && !group.pending.contains(entry.first))
              << entry.first << " went before " << name << " had consumed it";
        }
        return true;
      });
    }
    // Trimmed entries stay pending until their room is needed.
    for (auto& [name, group] : groups) {
      const Group real = stream.group(name);
      std::erase_if(group.pending, [&](const auto& entry) {
        return !entries.contains(entry.first) &&
               real.pending({.first = entry.first, .last = entry.first}).empty();
      });
    }
  }

  void trim() {
    const std::size_t before = entries.size();
    std::uint64_t removed = 0;
    if (below(2) == 0) {
      const std::uint64_t length = below(before + 10);
      removed = stream.trim_to_length(length);
      while (entries.size() > length) entries.erase(entries.begin());
    } else {
      const Id id = some_id();
      removed = stream.trim_before(id);
      entries.erase(entries.begin(), entries.lower_bound(id));
    }
    ASSERT_EQ(removed, before - entries.size());
  }

  // A run of neighbours, so that whole segments are emptied now and then.
  void remove() {
    const bool removes_references = below(2) == 0;
    std::vector<Id> going;
    auto at = entries.lower_bound(some_id());
    for (auto remaining = 1 + below(below(8) == 0 ? 300 : 3); remaining > 0 && at != entries.end();
         --remaining) {
      going.push_back(at->first);
      at = entries.erase(at);
      for (auto& [name, group] : groups) {
        if (removes_references) group.pending.erase(going.back());
      }
    }
    ASSERT_EQ(stream.remove(going, removes_references ? References::remove : References::keep),
              std::vector(going.size(), Removal::removed));
  }

  void look() {
    ASSERT_EQ(stream.length(), entries.size());
    const Range range{some_id(), below(2) == 0 ? Id::max() : some_id(), 1 + below(500)};
    std::vector<std::uint64_t> expected;
    for (const auto& [id, key] : entries) {
      if (id >= range.first && id <= range.last) expected.push_back(key);
    }
    const auto count = static_cast<std::ptrdiff_t>(std::min(range.count, expected.size()));
    ASSERT_EQ(keys(stream.range(range)), std::vector(expected.begin(), expected.begin() + count));
    ASSERT_EQ(keys(stream.reverse_range(range)),
              std::vector(expected.rbegin(), expected.rbegin() + count));
  }

  void follow() {
    const std::size_t count = 1 + below(200);
    const auto expected = keys_after(reader.position(), count);
    const Batch batch = reader.read({.count = count});
    ASSERT_EQ(keys(batch), expected);
    accounted_for += batch.size() + batch.missed();
    ASSERT_EQ(accounted_for, batch.size() == count ? expected.back() + 1 : added.size());
  }

  void deliver(const Group& real, GroupModel& group) {
    const std::string name = some_consumer();
    const std::size_t count = 1 + below(400);
    const bool no_ack = below(8) == 0;
    Consumer& consumer = consumer_of(real, name);
    const Batch batch =
        no_ack ? consumer.read_no_ack({.count = count}) : consumer.read({.count = count});
    ASSERT_EQ(keys(batch), keys_after(group.last, count));
    const bool leave_some = below(6) == 0;
    for (const Entry& entry : batch) {
      group.last = entry.id();
      if (no_ack) continue;
      group.pending[entry.id()] = {name};
      if (leave_some && below(20) == 0) continue;
      ASSERT_TRUE(consumer.ack(entry.id()));
      group.pending.erase(entry.id());
    }
  }

  void hold(const Group& real, GroupModel& group) {
    const std::string name = some_consumer();
    for (const Entry& entry : consumer_of(real, name).read({.count = 1 + below(5)})) {
      group.last = entry.id();
      group.pending[entry.id()] = {name};
    }
  }

  Id some_pending(const GroupModel& group) {
    if (group.pending.empty() || below(8) == 0) return some_id();
    return std::next(group.pending.begin(),
                     static_cast<std::ptrdiff_t>(below(group.pending.size())))
        ->first;
  }

  void claim(const Group& real, GroupModel& group) {
    const std::string name = some_consumer();
    const Id id = some_pending(group);
    const Batch batch = consumer_of(real, name).claim({&id, 1});
    if (!entries.contains(id)) group.pending.erase(id);
    ASSERT_EQ(batch.size(), group.pending.count(id));
    if (batch.empty()) return;
    group.pending[id] = {name, group.pending[id].count + 1};
    ASSERT_EQ(keys(batch), run_of(entries[id], 1));
  }

  void release(const Group& real, GroupModel& group) {
    const Id id = some_pending(group);
    const bool force = below(2) == 0;
    if (force && entries.contains(id)) group.pending.try_emplace(id, Delivery{"", 0});
    ASSERT_EQ(real.release({&id, 1}, {.force = force}), group.pending.count(id));
    if (group.pending.contains(id)) group.pending[id].consumer.clear();
  }

  void read_again(const Group& real, GroupModel& group) {
    const std::string name = some_consumer();
    const Id after = below(2) == 0 ? Id::min() : some_id();
    std::vector<Id> expected;
    for (auto& [id, delivery] : group.pending) {
      if (id <= after || delivery.consumer != name) continue;
      expected.push_back(id);
      if (entries.contains(id)) ++delivery.count;
    }
    const Batch batch = consumer_of(real, name).read_pending(after);
    ASSERT_EQ(ids(batch), expected);
    for (const Entry& entry : batch) ASSERT_EQ(entry.is_trimmed(), !entries.contains(entry.id()));
  }

  void compare_pending(const Group& real, const GroupModel& group) {
    ASSERT_EQ(real.lag(), keys_after(group.last, all).size());
    ASSERT_EQ(real.pending_summary().count, group.pending.size());
    const Id first = below(2) == 0 ? Id::min() : some_id();
    auto expected = group.pending.lower_bound(first);
    for (const PendingEntry& entry : real.pending({.first = first})) {
      ASSERT_NE(expected, group.pending.end());
      ASSERT_EQ(std::tie(entry.id, entry.consumer, entry.deliveries),
                std::tie(expected->first, expected->second.consumer, expected->second.count));
      ++expected;
    }
    ASSERT_EQ(expected, group.pending.end());
  }

  void administer(const Group& real, GroupModel& group) {
    const std::uint64_t choice = below(4);
    if (choice == 0) {
      const std::string name = some_consumer();
      ASSERT_EQ(real.delete_consumer(name), std::erase_if(group.pending, [&](const auto& entry) {
                  return entry.second.consumer == name;
                }));
      return;
    }
    group.last = below(4) == 0 ? Id::min() : some_id();
    if (choice == 1) {
      ASSERT_TRUE(stream.destroy_group(real.name()));
      std::erase_if(consumers, [&](const auto& entry) { return entry.first.first == real.name(); });
      group.pending.clear();
      stream.create_group(real.name(), Start::after(group.last));
    } else {
      real.seek(Start::after(group.last));
    }
  }

  Consumer& consumer_of(const Group& real, const std::string& name) {
    return consumers.try_emplace({real.name(), name}, real.consumer(name)).first->second;
  }

  void step() {
    const std::uint64_t choice = below(1000);
    auto& [name, group] = *std::next(groups.begin(), static_cast<std::ptrdiff_t>(below(2)));
    const Group real = stream.group(name);
    if (choice < 550) return add();
    if (choice < 553) return trim();
    if (choice < 570) return remove();
    if (choice < 600) return look();
    if (choice < 640) return follow();
    if (choice < 750) return deliver(real, group);
    if (choice < 780) return hold(real, group);
    if (choice < 810) return claim(real, group);
    if (choice < 830) return read_again(real, group);
    if (choice < 900) return compare_pending(real, group);
    if (choice < 908) return administer(real, group);
    if (choice < 928) return release(real, group);
    const Id id = some_pending(group);
    ASSERT_EQ(real.ack(id), group.pending.erase(id) == 1);
  }

  std::mt19937_64 random{GetParam()};
  std::uint64_t capacity = std::uint64_t{32 * kib} << (GetParam() % 4);
  Stream stream = store.stream("s", {.capacity = capacity});
  Reader reader = stream.reader();
  std::uint64_t accounted_for = 0;
  std::vector<Id> added;
  std::map<Id, std::uint64_t> entries;
  std::map<std::string, GroupModel> groups{{"a", {}}, {"b", {}}};
  std::map<std::pair<std::string, std::string>, Consumer> consumers;
};

TEST_P(ModelTest, EveryCallAgreesWithTheModel) {
  for (const auto& [name, group] : groups) stream.group(name);
  for (int count = 0; count < 8000 && !HasFailure(); ++count) step();
  EXPECT_GT(added.size() * 64, 2 * capacity) << "the ring was hardly reused";
}

INSTANTIATE_TEST_SUITE_P(Seed, ModelTest, ::testing::Range(0U, 8U));

}  // namespace
}  // namespace shmq::test
