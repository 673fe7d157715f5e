// What one group has done with the entries of one segment.
//
// Delivery writes no cell. It commits on the cursor, which then says "the last n entries went to
// this consumer": the open grant. An entry's state is therefore its cell, unless the open grant
// covers it and the cell does not yet carry the cursor's epoch. Acknowledging and claiming commit
// with one CAS on the cell, which stamps it with that epoch.
//
// Invariants:
//  G1. Every cell of a grant is stamped before the cursor changes again. Anyone may do it.
//  G2. Within an epoch, an entry behind the cursor that is not pending never becomes so. That makes
//      marks and `clear_until` true for ever once written, so they need no CAS against anything.
//      Forcing an entry to be pending therefore begins a new epoch: see revival.hpp.
//  G3. Outside the open grant, a pending cell is set to "wanted" and its change is announced before
//      it changes: see change_marks.hpp. Claims rely on that state too: see membership.hpp.
#pragma once

#include <optional>

#include "group/change_marks.hpp"
#include "log/ring.hpp"

namespace shmq::group {

using format::Cell;
using format::CellState;

inline constexpr Position no_limit = UINT64_MAX;

/// A pending entry as it was read.
struct Pending {
  std::uint32_t index = 0;
  Cell cell;
  format::Pair raw;  // What the cell really held, which differs under the open grant.
};

class Ledger {
 public:
  /// The segment stays pinned. The cursor was read first, so that its grant's cells are backed.
  Ledger(const View& group, const log::Segment& segment, const Cursor& cursor)
      : group_(group), segment_(segment), cursor_(cursor), column_(segment, group.index()) {}

  [[nodiscard]] const log::Segment& segment() const noexcept { return segment_; }
  [[nodiscard]] const log::Column& column() const noexcept { return column_; }

  std::optional<Pending> pending(std::uint32_t index) {
    for (;;) {
      if (index >= column_.size()) return std::nullopt;
      const format::Pair raw = column_.cell(index).load();  // SYNC(cell)
      Pending found{index, Cell::decode(raw), raw};
      if (is_unrecorded(index, found.cell.epoch)) {
        found.cell = granted_cell();
        // In a later epoch, the stamp that we took for an older one may be a newer.
        if (!group_.is_in_epoch(cursor_.epoch)) [[unlikely]] {
          refresh();
          continue;
        }
      }
      if (!found.cell.is_pending()) return std::nullopt;
      if (group_.honours(found.cell.owner)) [[likely]]
        return found;
      if (bury(found)) return std::nullopt;
    }
  }

  /// The commit of an ack, a claim or a redelivery. False if the cell has changed since.
  [[nodiscard]] bool replace(const Pending& found, const Cell& desired) const noexcept {
    const bool is_recorded = found.cell.is_pending() && found.cell.encode().low == found.raw.low;
    return is_recorded
               ? change_recorded(found.index, found.raw, desired.encode())
               : column_.cell(found.index).replace(found.raw, desired.encode());  // SYNC(cell)
  }
  [[nodiscard]] bool settle(const Pending& found) const noexcept {
    return replace(found, {.state = CellState::acknowledged, .epoch = found.cell.epoch});
  }

  /// False if the entry was not pending, or not with the `only` owner.
  [[gnu::always_inline]] bool acknowledge(std::uint32_t index, const Owner* only = nullptr) {
    // The usual case needs only the low word. The CAS checks the other.
    if (index < column_.size()) [[likely]] {
      const format::Pair raw = column_.cell(index).glance();  // SYNC(cell)
      const Cell cell = Cell::decode({raw.low, 0});
      const Cell done{.state = CellState::acknowledged, .epoch = cell.epoch};
      if (cell.state == CellState::pending && !is_unrecorded(index, cell.epoch) &&
          (only == nullptr || cell.owner == *only) && group_.honours(cell.owner) &&
          change_recorded(index, raw, done.encode())) [[likely]] {
        return true;
      }
    }
    return acknowledge_in_full(index, only);
  }

  /// After acks from `from` up to `to`: marks the blocks that end among them, if they are settled.
  void mark_blocks(std::uint32_t from, std::uint32_t to);

  /// Upholds G1 for the open grant, which lies in this segment.
  void record_grant() const;

  /// The first pending entry from this index up, and below the position `limit`. Marks the blocks
  /// that it finds settled.
  std::optional<Pending> next_pending(std::uint32_t from, Position limit = no_limit) {
    const Extent extent = extent_below(limit);
    return scan(from, extent.end, extent.count);
  }
  /// Visits all those entries in order, as runs of equal cells such as one read leaves. `visit`
  /// gets the first entry of a run, and its length.
  template <class Visit>
  void for_each_run(std::uint32_t from, Position limit, Visit visit) {
    const Extent extent = extent_below(limit);
    while (auto found = scan(from, extent.end, extent.count)) {
      do {
        from = end_of_run(*found, extent.end);
        visit(*found, from - found->index);
      } while (from < extent.end && (found = pending(from)));
    }
  }

 private:
  struct Extent {
    std::uint32_t end = 0;    // No cell from this index up needs a look.
    std::uint32_t count = 0;  // The segment's entries, or a huge number while it is open.
  };
  [[nodiscard]] Extent extent_below(Position limit) const;
  [[nodiscard]] std::uint32_t end_of_run(const Pending& first, std::uint32_t to) const noexcept;
  [[nodiscard]] bool is_unrecorded(std::uint32_t index, format::Epoch stamp) const noexcept {
    return cursor_.overrides(segment_.first() + index, stamp);
  }
  [[nodiscard]] Cell granted_cell() const noexcept {
    // SYNC(cursor): stored before the grant, and not again until the grant has been recorded.
    return implied_cell(cursor_, group_.entry_of(cursor_.owner).granted_ms.load(acquire));
  }
  /// Upholds G3.
  [[nodiscard, gnu::always_inline]] bool change_recorded(std::uint32_t index, format::Pair raw,
                                                         format::Pair desired) const noexcept {
    format::SharedPair& cell = column_.cell(index);
    const std::uint64_t wanted = (raw.low & ~Cell::StateBits::put(Cell::StateBits::max)) |
                                 Cell::StateBits::put(static_cast<std::uint8_t>(CellState::wanted));
    if (raw.low != wanted && !cell.replace_low(raw.low, wanted)) return false;  // SYNC(change)
    note_change(group_, segment_.first() + index);
    if (!cell.replace({wanted, raw.high}, desired)) return false;  // SYNC(cell)
    note_change(group_, segment_.first() + index);
    return true;
  }
  bool acknowledge_in_full(std::uint32_t index, const Owner* only);
  void refresh();
  [[nodiscard]] bool bury(const Pending& found) const;
  void stop_revival(std::uint32_t index) const noexcept;
  [[nodiscard]] std::uint64_t marks(std::uint32_t index) const noexcept;
  std::optional<Pending> scan(std::uint32_t from, std::uint32_t to, std::uint32_t count);

  const View& group_;
  log::Segment segment_;
  Cursor cursor_;
  log::Column column_;
};

/// Upholds G1 wherever the cursor's open grant lies.
void record_grant(const View& group, const Cursor& cursor);

/// Whether the group has delivered all of this sealed segment and has none of it pending.
bool has_consumed(const View& group, const log::Segment& segment);

}  // namespace shmq::group
