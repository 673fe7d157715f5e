// Walking a group's pending entries in time that does not grow with the acknowledged history.
// Within a segment, marks skip blocks that have nothing pending. Between segments, each scan leaves
// `clear_until` hints across the gaps that it has walked, so the next scan jumps them.
#pragma once

#include <optional>

#include "group/ledger.hpp"
#include "log/walker.hpp"

namespace shmq::group {

class PendingScan {
 public:
  /// From the first entry with at least this ID. Trimmed entries that are pending are included.
  PendingScan(const View& group, log::Pin& pin, Id first);

  /// Finds nothing until it is given a range.
  PendingScan(const View& group, log::Pin& pin)
      : group_(group), cursor_(group.cursor()), walker_(pin) {}

  /// Starts again, with the entries from the position `from` up to `to`.
  void set_range(Position from, Position to);

  /// Before set_range(): spares it a search if the range starts in the segment where an earlier
  /// scan has ended.
  void start_near(const log::Place& place) {
    if (place.link != 0) static_cast<void>(walker_.try_resume(place));
  }
  [[nodiscard]] log::Place place() const noexcept {
    return walker_.segment().data() != nullptr ? walker_.place() : log::Place();
  }

  /// Returns the next pending entry in the stream's order.
  std::optional<Pending> next();

  // The rest of the public functions concern the entry that next() has just returned.
  [[nodiscard]] Ledger& ledger() noexcept { return *ledger_; }
  [[nodiscard]] log::Record record(const Pending& found) const {
    return walker_.segment().record_at(found.index);
  }
  [[nodiscard]] Position position(const Pending& found) const noexcept {
    return walker_.segment().first() + found.index;
  }
  /// Goes on after this entry of the same segment.
  void skip_past(std::uint32_t index) noexcept { index_ = index + 1; }
  /// Keeps the entry's segment pinned as the scan moves on.
  void keep() noexcept { walker_.keep_pins(); }

 private:
  // A stretch with nothing pending, which began at the stream's start or at a segment's end.
  struct Gap {
    std::optional<SegmentRef> after;
    Position known_end = 0;
  };

  bool enter(Position position);
  bool leave_segment();
  [[nodiscard]] Position read_hint(const format::SharedPair& hint) const noexcept {
    return cursor_.clear_until(hint.load());  // SYNC(hint)
  }
  void close_gap(Position end);

  const View& group_;
  Cursor cursor_;
  Position end_ = 0;
  log::Walker walker_;
  std::optional<Ledger> ledger_;
  std::uint32_t index_ = 0;
  std::optional<Gap> gap_;
  bool found_in_segment_ = false;
};

}  // namespace shmq::group
