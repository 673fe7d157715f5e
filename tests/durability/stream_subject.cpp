// A small stream with two groups, which goes round its ring every few dozen calls.
#include <set>

#include "durability/subject.hpp"
#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

constexpr std::array<const char*, 2> group_names{"first", "second"};
constexpr std::array<const char*, 3> consumer_names{"ann", "bob", "cy"};

// What a group owes an entry. After a rewind it can be both.
enum Debt : unsigned { pending = 1, unread = 2 };

// A value, and those that it has had since the last sync.
class Recent {
 public:
  Recent() : Recent(0) {}
  explicit Recent(unsigned value) : now_(value), seen_(1U << value) {}
  [[nodiscard]] unsigned now() const { return now_; }
  [[nodiscard]] bool was(unsigned value) const { return (seen_ >> value & 1) != 0; }
  void set(unsigned value) { seen_ |= 1U << (now_ = value); }
  void synced() { *this = Recent(now_); }

 private:
  unsigned now_;
  unsigned seen_;
};

struct Item {
  Id id;
  std::uint64_t key = 0;
  bool ends_batch = true;
  bool has_token = false;
  Recent present{1};
  std::array<Recent, group_names.size()> debts{Recent(unread), Recent(unread)};
  std::array<Recent, group_names.size()> owners{};  // 1 + an index of consumer_names; 0 for none.
  std::array<bool, group_names.size()> was_forced{};
  std::array<bool, group_names.size()> left_pending_list{};  // Since the last sync.
};

// What a recovered store says about an Item.
struct Found {
  std::array<unsigned, group_names.size()> debts{};
  std::array<unsigned, group_names.size()> owners{};
  std::uint64_t key = 0;
};

unsigned number_of(std::string_view consumer) {
  const auto* const found = std::find(consumer_names.begin(), consumer_names.end(), consumer);
  return found == consumer_names.end() ? 0
                                       : static_cast<unsigned>(found - consumer_names.begin()) + 1;
}

std::map<Id, Found> survey(const Stream& stream) {
  std::map<Id, Found> found;
  for (const Entry& entry : stream.range()) {
    const auto key = key_of(entry.payload());
    require(key.has_value(), entry.id(), " is damaged");
    found[entry.id()].key = *key;
  }
  require(stream.length() == found.size(), "the length is wrong");
  for (std::size_t g = 0; g < group_names.size(); ++g) {
    const std::optional<Group> group = stream.find_group(group_names[g]);
    require(group.has_value(), "a group is lost");
    std::uint64_t lag = group->lag();
    for (auto one = found.rbegin(); lag > 0; ++one, --lag) one->second.debts[g] = unread;
    for (const PendingEntry& entry : group->pending()) {
      if (!found.contains(entry.id)) continue;
      found[entry.id].debts[g] |= pending;
      found[entry.id].owners[g] = number_of(entry.consumer);
    }
  }
  return found;
}

class StreamSubject final : public Subject {
 public:
  explicit StreamSubject(Policy policy)
      : policy_(policy), name_("stream" + std::to_string(static_cast<int>(policy))) {}

  void attach(const Store& store) override {
    stream_ = store.stream(name_, {.capacity = 24 * kib, .policy = policy_});
    for (const char* group : group_names) stream_->group(group);
    const std::map<Id, Found> found = survey(*stream_);
    std::erase_if(items_, [&](const Item& item) { return !found.contains(item.id); });
    for (Item& item : items_) {
      item.present.set(1);
      for (std::size_t g = 0; g < group_names.size(); ++g) {
        item.debts[g].set(found.at(item.id).debts[g]);
        item.owners[g].set(found.at(item.id).owners[g]);
        item.was_forced[g] = false;
      }
    }
    last_id_ = stream_->last_id();
    synced();
  }

  void detach() override {
    held_ = {};
    stream_.reset();
  }

  bool step(std::mt19937_64& random) override {
    random_ = &random;
    const std::uint64_t dice = roll(100);
    const bool wrote = dice < 36   ? add()
                       : dice < 42 ? reserve_or_commit()
                       : dice < 50 ? remove_or_trim()
                       : dice < 51 ? raise_last_id()
                                   : use_group(roll(group_names.size()));
    // Whatever the library has dropped to make room, it had the right to: other suites check that.
    const std::vector<Id> left = ids(stream_->range());
    for (Item& item : items_) {
      if (item.present.now() == 0 || std::ranges::binary_search(left, item.id)) continue;
      item.present.set(0);
      has_unsynced_drops_ |= !wrote;
    }
    last_id_ = stream_->last_id();
    // An add syncs only its own entries, and not the room that a failed add has made.
    return wrote && !(has_unsynced_drops_ && dice < 42);
  }

  void synced() override {
    has_unsynced_drops_ = false;
    std::erase_if(items_, [](const Item& item) { return item.present.now() == 0; });
    for (Item& item : items_) {
      item.present.synced();
      item.left_pending_list = {};
      for (Recent& debt : item.debts) debt.synced();
      for (Recent& owner : item.owners) owner.synced();
    }
    synced_id_ = last_id_;
  }

  void check(const Store& store) const override {
    const std::optional<Stream> stream = store.find_stream(name_);
    require(stream.has_value(), name_, " is lost");
    const Id last = stream->last_id();
    require(last >= synced_id_ && last <= last_id_, name_, " ends at ", last, ", synced ",
            synced_id_);
    std::map<Id, Found> found = survey(*stream);
    for (const Item& item : items_) {
      require(item.id != last || item.ends_batch, name_, " ends inside a batch");
      const auto one = found.extract(item.id);
      require(one ? item.id <= last : item.id > last || item.present.was(0), name_, ": ", item.id,
              " is lost");
      if (one) check_item(item, one.mapped());
    }
    require(found.empty(), name_, " has entries that were gone, or never there");
  }

  void exercise(const Store& store) const override {
    const Stream stream = store.stream(name_);
    std::map<Id, Found> found = survey(stream);
    for (const char* name : group_names)
      drain(stream.group(name), found, name == group_names[0] ? 0 : 1);
    stream.trim_to_length(0);
    check_tokens(stream, found);
    stream.trim_to_length(0);
    for (const char* name : group_names)
      stream.group(name).consumer("heir").read_no_ack({.count = all});
    // In the places of lost entries, and in reused segments, none may be born acknowledged or gone.
    for (std::uint64_t round = 0; round < 3; ++round) {
      for (std::uint64_t key = 0; key < 12; ++key) add_keyed(stream, key, 500);
      for (const char* name : group_names) {
        Consumer heir = stream.group(name).consumer("heir");
        const Batch batch = heir.read();
        require(keys(batch) == run_of(0, 12) && heir.ack(batch) == 12, name_,
                " mistreats new entries");
      }
      stream.trim_to_length(0);
    }
  }

 private:
  std::uint64_t roll(std::uint64_t sides) { return (*random_)() % sides; }

  void check_item(const Item& item, const Found& found) const {
    require(found.key == item.key, name_, ": ", item.id, " is another entry");
    for (std::size_t g = 0; g < group_names.size(); ++g) {
      const Recent& debt = item.debts[g];
      // A read that is half on the disk may have passed an entry that was removed, or that was
      // handed out by force before its turn. Those need not be delivered again.
      const bool may_be_passed = item.present.was(0) || item.was_forced[g];
      const auto allows = [&](unsigned bit) {
        const unsigned wanted = found.debts[g] & bit;
        return debt.was(wanted) || debt.was(wanted | ((pending | unread) & ~bit));
      };
      // Delivery state and cursor may come from different moments, but the entry is never lost.
      const bool may_be_done = debt.was(0) || (may_be_passed && debt.was(unread)) ||
                               (item.left_pending_list[g] && debt.was(pending));
      const bool is_right =
          found.debts[g] == 0 ? may_be_done : allows(pending) && (allows(unread) || may_be_passed);
      require(is_right, name_, ": ", item.id, " has the debt ", found.debts[g], " in ",
              group_names[g], ", lately ", debt.now());
      require((found.debts[g] & pending) == 0 || item.owners[g].was(found.owners[g]), name_, ": ",
              item.id, " has a wrong owner");
    }
  }

  void drain(const Group& group, const std::map<Id, Found>& found, std::size_t g) const {
    std::vector<Id> owed;
    for (const auto& [id, one] : found) {
      if (one.debts[g] != 0) owed.push_back(id);
    }
    Consumer heir = group.consumer("heir");
    heir.read({.count = all});
    const AutoClaim claimed = heir.auto_claim({.count = 10'000});
    require(ids(claimed.entries) == owed && heir.ack(claimed.entries) == owed.size(), name_,
            " does not deliver what it owes");
  }

  // A token whose entry is there must be known, and one whose entry was lost must not be.
  void check_tokens(const Stream& stream, const std::map<Id, Found>& found) const {
    const Id last = stream.last_id();
    std::size_t tried = 0;
    for (auto item = items_.rbegin(); item != items_.rend() && tried < 6; ++item) {
      if (!item->has_token || (item->id <= last && !found.contains(item->id))) continue;
      const std::uint64_t before = stream.length();
      const Id again =
          add_keyed(stream, item->key, 16, {.token = {"p", std::to_string(item->key)}});
      require(item->id <= last ? again == item->id : stream.length() == before + 1, name_,
              " misremembers the token of ", item->id);
      ++tried;
    }
  }

  bool added(const Result<Id>& result, std::uint64_t first_key, std::uint64_t count, bool token) {
    require(result || result.error == Errc::full, "an add failed: ", result.error.message());
    for (std::uint64_t n = 0; result && n < count; ++n) {
      items_.push_back({{result.value.ms, result.value.seq - (count - 1 - n)},
                        first_key + n,
                        n + 1 == count,
                        token});
    }
    return static_cast<bool>(result);
  }

  bool add() {
    const std::uint64_t count = roll(4) == 0 ? 2 + roll(4) : 1;
    const std::size_t size =
        roll(2) == 0 ? 400 : 16 + roll(count == 1 && roll(8) == 0 ? 5000 : 1200);
    std::vector<std::string> payloads;
    std::vector<Message> messages;
    for (std::uint64_t n = 0; n < count; ++n) payloads.push_back(make_payload(next_key_ + n, size));
    messages.reserve(count);
    for (const std::string& payload : payloads) messages.push_back(Message::raw(payload));
    const std::string token = std::to_string(next_key_);
    const bool has_token = count == 1 && roll(4) == 0;
    AddOptions options{.token = has_token ? Token{"p", token} : Token{}};
    if (roll(16) == 0) options.max_length = 5 + roll(20);
    return added(stream_->try_add_batch(messages, options),
                 std::exchange(next_key_, next_key_ + count), count, has_token);
  }

  // So that the order of commits differs from that in memory.
  bool reserve_or_commit() {
    if (!held_.bytes().empty())
      return added(std::exchange(held_, {}).try_commit(), held_key_, 1, false);
    held_ = stream_->try_reserve(400).value;
    const std::string payload = make_payload(held_key_ = next_key_++, 400);
    if (!held_.bytes().empty()) std::memcpy(held_.bytes().data(), payload.data(), payload.size());
    return false;
  }

  Item* some_item() {
    if (items_.empty()) return nullptr;
    Item& item = items_[roll(items_.size())];
    return item.present.now() != 0 ? &item : nullptr;
  }

  bool remove_or_trim() {
    if (roll(3) == 0 || policy_ == Policy::keep_all) return stream_->trim_to_length(roll(24)) != 0;
    const Item* const item = some_item();
    return item != nullptr && stream_->remove(item->id);
  }

  bool raise_last_id() {
    try {
      stream_->set_last_id({stream_->last_id().ms + 1, 7});
      return true;
    } catch (const Error& error) {
      if (error.code() != Errc::full) throw;
      return false;
    }
  }

  void change(std::size_t g, Id id, unsigned add, unsigned drop,
              std::optional<unsigned> owner = {}) {
    const auto item = std::ranges::lower_bound(items_, id, {}, &Item::id);
    if (item == items_.end() || item->id != id) return;
    item->debts[g].set((item->debts[g].now() | add) & ~drop);
    if ((drop & pending) != 0) item->left_pending_list[g] = true;
    if (owner) item->owners[g].set(*owner);
  }

  bool use_group(std::size_t g) {
    const Group group = stream_->group(group_names[g]);
    const char* const name = consumer_names[roll(consumer_names.size())];
    const std::uint64_t dice = roll(100);
    if (dice < 45) return read(g, group.consumer(name), dice < 8);
    if (dice < 80) {
      const std::vector<PendingEntry> all_pending = group.pending();
      std::vector<Id> some;
      for (const PendingEntry& entry : all_pending) {
        if (roll(8) != 0) some.push_back(entry.id);
      }
      for (const Id id : some) change(g, id, 0, pending);
      return group.ack(some) != 0;
    }
    if (dice < 85) {
      for (const PendingEntry& entry : group.pending({.consumer = name}))
        change(g, entry.id, 0, pending);
      return group.delete_consumer(name) != 0;
    }
    Item* const item = some_item();
    if (item == nullptr) return false;
    const Id id = item->id;
    if (dice < 88) return seek(g, group, id);
    const bool force = roll(2) == 0;
    const bool releases = dice < 92;
    const bool took = releases
                          ? group.release({&id, 1}, {.force = force}) != 0
                          : !group.consumer(name).claim({&id, 1}, {}, {.force = force}).empty();
    if (took && force && (item->debts[g].now() & unread) != 0) item->was_forced[g] = true;
    if (took) change(g, id, pending, 0, releases ? 0 : number_of(name));
    return took;
  }

  bool read(std::size_t g, Consumer consumer, bool no_ack) {
    const ReadOptions options{.count = 1 + roll(12)};
    const Batch batch = no_ack ? consumer.read_no_ack(options) : consumer.read(options);
    for (const Entry& entry : batch) {
      change(g, entry.id(), pending, unread, number_of(consumer.name()));
      if (no_ack) change(g, entry.id(), 0, pending);
    }
    return !batch.empty();
  }

  bool seek(std::size_t g, const Group& group, Id after) {
    group.seek(Start::after(after));
    for (const Item& item : items_)
      change(g, item.id, unread, item.id <= after ? unsigned{unread} : 0U);
    return true;
  }

  Policy policy_;
  std::string name_;
  std::optional<Stream> stream_;
  std::mt19937_64* random_ = nullptr;
  Reservation held_;
  std::uint64_t held_key_ = 0;
  std::uint64_t next_key_ = 0;
  std::vector<Item> items_;  // Entries present at some time since the last sync.
  Id last_id_;
  Id synced_id_;
  bool has_unsynced_drops_ = false;
};

}  // namespace

std::unique_ptr<Subject> stream_subject(Policy policy) {
  return std::make_unique<StreamSubject>(policy);
}

}  // namespace shmq::test
