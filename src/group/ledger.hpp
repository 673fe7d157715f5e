// What one group has done with the entries of one segment.
//
// A read writes no delivery state. It commits on the cursor, which then says "the last n entries
// went to this consumer": the last delivery. So an entry's stored state counts, unless the last
// delivery covers the entry and the state does not yet carry the cursor's epoch. Acknowledging and
// claiming commit with one CAS on the state, which stamps it with that epoch.
//
// Invariants:
//  G1. Every state of the last delivery is stamped, by any peer, before the cursor changes again.
//  G2. Within an epoch, an entry behind the cursor that is not pending never becomes so. That makes
//      marks and `clear_until` true for ever once written, so they need no CAS against anything.
//      Forcing an entry to be pending therefore begins a new epoch: see revival.hpp.
//  G3. Outside the last delivery, a pending state is set to "changing" and its change is announced
//      before it changes: see change_marks.hpp. Claims rely on "changing" too: see membership.hpp.
#pragma once

#include <optional>

#include "group/change_marks.hpp"
#include "log/segment_table.hpp"

namespace shmq::group {

using format::DeliveryState;
using format::DeliveryStatus;

inline constexpr Position no_limit = UINT64_MAX;

/// A pending entry as it was read.
struct Pending {
  std::uint32_t index = 0;
  DeliveryState delivery;
  format::Pair raw;  // The stored state, which may differ within the last delivery.
};

class Ledger {
 public:
  /// The caller keeps the segment pinned. It has read the cursor first, so the states of the last
  /// delivery are allocated.
  Ledger(const View& group, const log::Segment& segment, const Cursor& cursor)
      : group_(group), segment_(segment), cursor_(cursor), table_(segment, group.index()) {}

  [[nodiscard]] const log::Segment& segment() const noexcept { return segment_; }
  [[nodiscard]] const log::DeliveryTable& table() const noexcept { return table_; }

  std::optional<Pending> pending(std::uint32_t index) {
    for (;;) {
      if (index >= table_.size()) return std::nullopt;
      const format::Pair raw = table_.at(index).load();  // SYNC(delivery)
      Pending found{index, DeliveryState::decode(raw), raw};
      if (is_unrecorded(index, found.delivery.epoch)) {
        found.delivery = implied_state();
        // In a later epoch, the stamp that we took for an older one may be a newer.
        if (!group_.is_in_epoch(cursor_.epoch)) [[unlikely]] {
          refresh();
          continue;
        }
      }
      if (!found.delivery.is_pending()) return std::nullopt;
      if (group_.is_valid_owner(found.delivery.owner)) [[likely]]
        return found;
      if (drop_orphan(found)) return std::nullopt;
    }
  }

  /// The commit of an ack, a claim or a redelivery. False if the state has changed since `found`.
  [[nodiscard]] bool replace(const Pending& found, const DeliveryState& desired) const noexcept {
    const bool is_recorded =
        found.delivery.is_pending() && found.delivery.encode().low == found.raw.low;
    return is_recorded
               ? change_recorded(found.index, found.raw, desired.encode())
               : table_.at(found.index).replace(found.raw, desired.encode());  // SYNC(delivery)
  }
  [[nodiscard]] bool acknowledge(const Pending& found) const noexcept {
    return replace(found, {.status = DeliveryStatus::acknowledged, .epoch = found.delivery.epoch});
  }

  /// False if the entry was not pending, or not with the `only` owner.
  [[gnu::always_inline]] bool acknowledge(std::uint32_t index, const Owner* only = nullptr) {
    // The usual case needs only the low word. The CAS checks the high one.
    if (index < table_.size()) [[likely]] {
      const format::Pair raw = table_.at(index).load_halves();  // SYNC(delivery)
      const DeliveryState delivery = DeliveryState::decode({raw.low, 0});
      const DeliveryState done{.status = DeliveryStatus::acknowledged, .epoch = delivery.epoch};
      if (delivery.status == DeliveryStatus::pending && !is_unrecorded(index, delivery.epoch) &&
          (only == nullptr || delivery.owner == *only) && group_.is_valid_owner(delivery.owner) &&
          change_recorded(index, raw, done.encode())) [[likely]] {
        return true;
      }
    }
    return acknowledge_in_full(index, only);
  }

  /// After acks from `from` up to `to`: marks each block that ends there and has nothing pending.
  void mark_blocks(std::uint32_t from, std::uint32_t to);

  /// Upholds G1 for the last delivery, which must lie in this segment.
  void stamp_last_delivery() const;

  /// The first pending entry from this index up, and below the position `limit`. Marks the blocks
  /// in which it finds nothing pending.
  std::optional<Pending> next_pending(std::uint32_t from, Position limit = no_limit) {
    const ScanBounds bounds = bounds_below(limit);
    return scan(from, bounds.end, bounds.count);
  }
  /// Visits the pending entries from `from` to `limit` in order, as runs of equal states such as
  /// one read leaves. `visit` gets the first entry of a run, and the run's length.
  template <class Visit>
  void for_each_run(std::uint32_t from, Position limit, Visit visit) {
    const ScanBounds bounds = bounds_below(limit);
    while (auto found = scan(from, bounds.end, bounds.count)) {
      do {
        from = end_of_run(*found, bounds.end);
        visit(*found, from - found->index);
      } while (from < bounds.end && (found = pending(from)));
    }
  }

 private:
  struct ScanBounds {
    std::uint32_t end = 0;    // No entry from this index up needs a look.
    std::uint32_t count = 0;  // The segment's entries, or a huge number while it is open.
  };
  [[nodiscard]] ScanBounds bounds_below(Position limit) const;
  [[nodiscard]] std::uint32_t end_of_run(const Pending& first, std::uint32_t to) const noexcept;
  [[nodiscard]] bool is_unrecorded(std::uint32_t index, format::Epoch stamp) const noexcept {
    return cursor_.overrides(segment_.first() + index, stamp);
  }
  [[nodiscard]] DeliveryState implied_state() const noexcept {
    // SYNC(cursor): stored before the last delivery, and not again until that has been stamped.
    return state_implied_by(cursor_, group_.entry_of(cursor_.owner).read_ms.load(acquire));
  }
  /// Upholds G3.
  [[nodiscard, gnu::always_inline]] bool change_recorded(std::uint32_t index, format::Pair raw,
                                                         format::Pair desired) const noexcept {
    format::SharedPair& delivery = table_.at(index);
    const std::uint64_t changing =
        (raw.low & ~DeliveryState::StatusBits::put(DeliveryState::StatusBits::max)) |
        DeliveryState::StatusBits::put(static_cast<std::uint8_t>(DeliveryStatus::changing));
    if (raw.low != changing && !delivery.replace_low(raw.low, changing))
      return false;  // SYNC(change)
    note_change(group_, segment_.first() + index);
    if (!delivery.replace({changing, raw.high}, desired)) return false;  // SYNC(delivery)
    note_change(group_, segment_.first() + index);
    return true;
  }
  bool acknowledge_in_full(std::uint32_t index, const Owner* only);
  void refresh();
  [[nodiscard]] bool drop_orphan(const Pending& found) const;
  void stop_revival(std::uint32_t index) const noexcept;
  [[nodiscard]] std::uint64_t marks(std::uint32_t index) const noexcept {
    return format::marks_in(cursor_.epoch, table_.marks(index).load(acquire));  // SYNC(hint)
  }
  [[nodiscard]] std::uint32_t skip_acknowledged(std::uint32_t from,
                                                std::uint32_t to) const noexcept;
  std::optional<Pending> scan(std::uint32_t from, std::uint32_t to, std::uint32_t count);

  const View& group_;
  log::Segment segment_;
  Cursor cursor_;
  log::DeliveryTable table_;
};

/// Upholds G1, in whichever segment the cursor's last delivery lies.
void stamp_last_delivery(const View& group, const Cursor& cursor);

/// Whether the group has delivered all of this sealed segment and has none of it pending.
bool has_consumed(const View& group, const log::Segment& segment);

}  // namespace shmq::group
