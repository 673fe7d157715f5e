// Order by key, whose only shared state of its own is a counter.
//
// An entry may start only if no earlier entry with its key is pending. By G2 in group/ledger.hpp
// that stays true once it is. Each worker finds it out for itself, from an index of the group's
// pending entries by key, which it extends as the cursor moves.
//
// A worker that is given an entry which may not start *parks* it: the entry stays pending, unowned,
// and due never. It then raises the group's count of parkings and looks at the earlier entries
// again, while a worker that finishes an entry reads that count, and looks for a parked entry
// behind it. SYNC(parking): so one of the two finds the entry free to start. If that worker dies,
// or the earlier entry ends in another way, every worker's next sweep does.
#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "format/hash.hpp"
#include "group/last_delivery.hpp"
#include "jobs/pending_entry.hpp"
#include "log/walker.hpp"

namespace shmq::jobs {

inline void note_parked(const group::View& group) noexcept {
  group.block().parkings.fetch_add(1, seq_cst);  // SYNC(parking)
}

class KeyOrder {
 public:
  using Key = format::Digest;

  /// The oldest pending entry of a key.
  struct Head {
    Key key;
    Location location;
    DeliveryState delivery;
  };

  KeyOrder(const group::View& group, std::string_view field) : group_(group), field_(field) {}

  /// Empty for an entry without the field, which is in no order.
  [[nodiscard]] std::optional<Key> key_of(const Entry& entry) const {
    const std::optional<std::string_view> value = entry.find(field_);
    return value ? std::optional(format::digest(*value)) : std::nullopt;
  }

  /// Among the entries below `limit` that the group has delivered.
  std::optional<Head> head(Key key, Position limit = group::no_limit);
  /// Whether the entry at this position has been delivered, and no earlier one with its key is
  /// pending.
  bool is_first(Key key, Position position) {
    return !head(key, position) && position < delivered_;
  }
  /// The same for the one entry that has just been read, and is pinned.
  bool is_first(Key key, const group::LastDelivery& read);
  /// The key's oldest pending entry, if that is parked.
  std::optional<Location> parked_head(Key key);
  /// Spares the index a look at an entry that the caller has acknowledged.
  void note_finished(Position position) noexcept { indexed_ += position == indexed_ ? 1 : 0; }

  /// Appends the head of each key to `heads` if that is parked, and forgets the keys with nothing
  /// pending.
  void sweep(std::vector<Head>& heads);
  [[nodiscard]] std::size_t key_count() const noexcept { return queues_.size(); }

 private:
  struct Hash {
    std::size_t operator()(Key key) const noexcept { return key.low; }
  };
  using Queue = std::list<Location>;  // Oldest first. Some may no longer be pending.

  void extend_to(Position limit);
  std::optional<Head> indexed_head(Key key, Position limit);
  std::optional<Head> head_of(Key key, Queue& queue, Position limit) const;

  const group::View& group_;
  std::string_view field_;
  std::unordered_map<Key, Queue, Hash> queues_;
  log::Place scanned_;  // Where the last scan has ended.
  format::Epoch epoch_ = 0;
  Position indexed_ = 0;        // The queues have every pending entry below this position.
  Position delivered_ = 0;      // The cursor's position at the last look.
  std::uint64_t parkings_ = 0;  // The queues have the entries of all those.
};

}  // namespace shmq::jobs
