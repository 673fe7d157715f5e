// Going through a list's elements from one end: down the log for those pushed on that side, then up
// it for those pushed on the other.
//
// What a scan passes over it records, so that each entry is passed over about once: below the first
// element in the side's `floor`, and above an element in the `skip` of element states. On the way
// down that is the entry where the search began, and on the way up it is each entry that the scan
// lands on. Entries never return to the list, so such hints stay true however late they are
// written. SYNC(list hint): a hint follows the element states that it was made from.
//
// A scan is right only if no removal commits during it. The caller finds that out from the state.
#pragma once

#include <optional>
#include <vector>

#include "list/element.hpp"
#include "log/walker.hpp"

namespace shmq::list {

/// Where one handle's scans have been. It spares them the search for a segment.
struct ScanCache {
  log::Place floor[2];             // By side, as ListHeader::floor.
  log::Place deep;                 // The sealed segment last entered on the way down.
  std::vector<SegmentRef> sealed;  // Of the present scan, oldest first: see lists_segments().
};

/// False if no element is of this side. It reads nothing that pushes keep changing, which is what
/// lets a queue's poppers keep away from its tail.
inline bool may_hold(const Log& log, Side side) noexcept {
  const format::ListHeader& header = header_of(log);
  const std::size_t at = index_of(side);
  const Sequence watermark = header.push_watermark[at].load(seq_cst);    // SYNC(watermark)
  return watermark != 0 && watermark >= header.spent[at].load(acquire);  // SYNC(list hint)
}

class Scan {
 public:
  /// Scans the entries below `limit`, which the tail has reached. From the first element on, all
  /// that the scan returns stay pinned.
  Scan(log::Pin& pin, ScanCache& cache, Side from, Position limit) noexcept
      : pin_(pin), walker_(pin), cache_(cache), from_(from), limit_(limit), top_(limit) {}

  /// Scans the list as it is now. See is_current().
  [[gnu::always_inline]] Scan(log::Pin& pin, ScanCache& cache, Side from)
      : Scan(pin, cache, from, endless) {
    if (may_hold(pin.log(), from)) {
      walker_.seek_end();
      top_ = limit_ = walker_.position();
    } else {
      top_ = 0;
    }
  }

  /// Null at the end, and else good until the next call. Copying it out would defeat the forwarding
  /// of the stores that made it.
  [[gnu::always_inline]] const Element* next() {
    if (top_ != 0 && next_down()) return &element_;
    if (!rising_) start_ascent();
    for (;;) {
      if (walker_.position() >= limit_) return end_up();
      const std::uint32_t index = walker_.index();
      const auto record = walker_.step();
      if (!record) {
        if (walker_.has_more() && ascend()) continue;
        return end_up();
      }
      states_.fill(element_, walker_.segment(), index, record->offset, record->size);
      if (element_.side == from_ || element_.is_taken()) [[unlikely]] {
        pass_gap(index);
        continue;
      }
      raise_floor(element_.position);
      walker_.keep_pins();
      return &element_;
    }
  }

  /// Whether the entry after the scan's place is an element, so that its segment must stay.
  [[nodiscard, gnu::always_inline]] bool is_before_an_element() noexcept {
    const auto* const state = states_.find(walker_.segment(), walker_.index());
    return rising_ && state != nullptr && state->taken.load(acquire) == 0 &&  // SYNC(removal)
           format::is_record(walker_.next_link().load(seq_cst));              // SYNC(commit)
  }

  /// Whether the list has nothing but what next() has returned, if `removed` counts those too.
  [[nodiscard, gnu::always_inline]] bool has_drained(std::uint64_t removed) const {
    if (limit_ != endless) return removed == limit_;
    if (ended_) return true;
    if (removed == walker_.position()) [[likely]] {
      const format::Link link = walker_.next_link().load(seq_cst);  // SYNC(commit)
      if (link == format::link_empty || format::is_record(link)) [[likely]]
        return link == format::link_empty;
    }
    return removed == log::tail_position(walker_.log());
  }

  /// Call it last. False if a push on the scan's own side may have come before what it returned.
  [[nodiscard]] bool is_current() const noexcept {
    return limit_ != endless || !may_hold(walker_.log(), from_);
  }

  /// For a current scan that found nothing: a wrong count would keep waiters from ever sleeping.
  void check_all_are_counted(std::uint64_t removed) const {
    if (removed != limit()) [[unlikely]]
      walker_.log().fail_corrupt("it has fewer elements than it counts");
  }

  /// Every element that next() has returned lies below this position.
  [[nodiscard]] Position limit() const noexcept {
    return limit_ != endless ? limit_ : walker_.position();
  }
  /// The segment of the element last returned, unless next() has been called since.
  [[nodiscard]] const log::Segment& segment() const noexcept { return walker_.segment(); }

  /// Raises the floor past the scan. Call it when all that next() has returned is taken.
  [[gnu::always_inline]] void leave_behind() noexcept {
    if (!rising_) return;
    walker_.save(cache_.floor[far()]);
    floor_is_known_ = false;
    raise_floor(walker_.position());
  }

 private:
  static constexpr Position endless = UINT64_MAX;

  [[nodiscard]] std::size_t far() const noexcept { return index_of(opposite(from_)); }

  bool next_down();
  Position descend(Position top);
  Position descend_by_list(Position top);
  bool ascend();
  void pass_gap(std::uint32_t first);
  bool lists_segments();
  bool enter(SegmentRef ref);

  [[gnu::always_inline]] void start_ascent() {
    rising_ = true;
    floor_ = header_of(walker_.log()).floor[far()].load(acquire);  // SYNC(list hint)
    const log::Place& place = cache_.floor[far()];
    const bool resumed = place.segment.data() != nullptr && walker_.try_resume(place);
    if (!resumed || place.position < floor_) [[unlikely]]
      seek_floor();
  }
  void seek_floor();

  [[gnu::always_inline]] void raise_floor(Position position) noexcept {
    if (!std::exchange(floor_is_known_, true) && position > floor_) {
      header_of(walker_.log()).floor[far()].store(floor_ = position, release);  // SYNC(list hint)
    }
  }
  const Element* end_up() noexcept {
    ended_ = true;
    raise_floor(walker_.position());
    return nullptr;
  }

  log::Pin& pin_;
  log::Walker walker_;
  States states_;
  Element element_;
  ScanCache& cache_;
  Side from_;
  Position limit_;
  Position top_;  // The way down goes on below this.
  Position floor_ = 0;
  Position gap_start_ = 0;  // The way up has last passed over the entries between these two.
  Position gap_end_ = 0;
  std::uint32_t crossings_ = 0;
  bool descending_ = false;
  bool rising_ = false;
  bool floor_is_known_ = false;
  bool ended_ = false;
};

/// The entry at this position, taken or not. Empty if its segment has been retired.
std::optional<Element> element_at(log::Pin& pin, Position position);

}  // namespace shmq::list
