#include "list/scan.hpp"

#include <algorithm>
#include <bit>

namespace shmq::list {

// Whether to go by `cache_.sealed`; call it on leaving a segment. The walker finds the next by
// searching all the slots, which a scan that crosses many would do for each. So from its third
// crossing on, a scan goes by a sorted list of the sealed segments. Those can only retire, so the
// list lacks none that lies below its last.
bool Scan::lists_segments() {
  constexpr std::uint32_t searches = 2;
  if (crossings_++ == searches) {
    const Log& log = walker_.log();
    cache_.sealed.clear();
    log::for_each_sealed(log, log::tail_ref(log).sequence,
                         [&](const log::Sealed& sealed) { cache_.sealed.push_back(sealed.ref); });
    std::ranges::sort(cache_.sealed, {}, &SegmentRef::sequence);
  }
  return crossings_ > searches;
}

// Goes to the start of a segment. If that has been retired, the walker stays where it is or is
// nowhere, and the result is false.
bool Scan::enter(SegmentRef ref) {
  pin_.widen_to(ref.sequence);
  if (!log::is_live(walker_.log(), ref)) return false;
  const log::Segment segment(walker_.log(), ref);
  return walker_.try_resume({segment, format::first_link, segment.first()});
}

// Goes from the end of a sealed segment to the start of the next. False at the end of the scan.
bool Scan::ascend() {
  if (!lists_segments()) return walker_.cross();
  const Position end = walker_.position();
  const Sequence here = walker_.segment().ref().sequence;
  const auto next = std::ranges::upper_bound(cache_.sealed, here, {}, &SegmentRef::sequence);
  // The walker needs no search for a direct successor, and on a disk it reads that ahead.
  if (next == cache_.sealed.end() || next->sequence == here + 1) return walker_.cross();
  if (!enter(*next)) walker_.seek(end);
  if (walker_.position() < end) walker_.log().fail_corrupt("its segments are out of order");
  return true;
}

// The entry with this index, which the walker has just left, is no element of the side that the way
// up looks for. Goes on past the following ones of its segment that are known to be none either.
//
// Skips point down, so it finds the gap's end by a binary search for the furthest entry whose skip
// reaches back here. The search probes the same round indexes for any start in the gap, and each
// entry that it lands on gets a skip for the whole gap. So the next scan needs only one search.
void Scan::pass_gap(std::uint32_t first) {
  const log::Segment& segment = walker_.segment();
  if (walker_.position() - 1 != gap_end_) gap_start_ = walker_.position() - 1;
  const auto skip_below = [&](std::uint32_t index) -> std::uint32_t {
    const format::ElementState* const state = states_.find(segment, index - 1);
    return state != nullptr ? state->skip[far()].load(acquire) : 0;  // SYNC(list hint)
  };
  std::uint32_t end = first;
  const auto land = [&](std::uint32_t index) {
    end = index;
    const auto passed = static_cast<std::uint32_t>(
        std::min<Position>(segment.first() + end - gap_start_, UINT32_MAX));
    if (skip_below(end) < passed)
      states_.at(segment, end - 1).skip[far()].store(passed, release);  // SYNC(list hint)
  };
  land(first + 1);
  if (skip_below(end + 1) != 0) {
    const bool is_sealed = segment.ref() != log::tail_ref(walker_.log());
    const std::uint32_t count =
        is_sealed ? log::Sealed{segment.ref(), &segment.slot()}.count() : segment.find_end().count;
    for (std::uint32_t step = std::bit_floor(2 * count); step != 0 && end < count; step /= 2) {
      const std::uint32_t probe = std::min((end | (step - 1)) + 1, count);
      if (skip_below(probe) >= probe - end) land(probe);
    }
    walker_.seek_index(end);
  }
  gap_end_ = walker_.position();
}

// Enters the segment of the newest entry below `top` that is still there. Returns the position
// after that entry, or zero if there is none.
Position Scan::descend(Position top) {
  if (descending_ && top > walker_.segment().first()) return top;
  if (descending_ && lists_segments()) return descend_by_list(top);
  const log::Segment& deep = cache_.deep.segment;
  if (deep.data() != nullptr && deep.first() < top &&
      top <= log::Sealed{deep.ref(), &deep.slot()}.end()) {
    walker_.try_resume(cache_.deep);
  }
  walker_.seek(top - 1);
  if (walker_.position() != top - 1 && !walker_.previous()) return 0;
  if (walker_.position() >= top) walker_.log().fail_corrupt("its segments are out of order");
  walker_.keep_pins();
  descending_ = true;
  if (walker_.segment().ref() != log::tail_ref(walker_.log())) walker_.save(cache_.deep);
  return walker_.position() + 1;
}

Position Scan::descend_by_list(Position top) {
  const auto above = std::ranges::lower_bound(cache_.sealed, walker_.segment().ref().sequence, {},
                                              &SegmentRef::sequence);
  for (auto ref = std::make_reverse_iterator(above); ref != cache_.sealed.rend(); ++ref) {
    // These may be another segment's figures, but then enter() fails.
    const log::Sealed sealed{*ref, &walker_.log().front().slots[ref->slot]};
    if (sealed.count() == 0 || sealed.first() >= top || !enter(*ref)) continue;
    walker_.save(cache_.deep);
    return std::min(top, walker_.segment().first() + walker_.segment().find_end().count);
  }
  return 0;
}

bool Scan::next_down() {
  format::ListHeader& header = header_of(walker_.log());
  const std::size_t side = index_of(from_);
  const Position began = std::exchange(top_, 0);
  if (!may_hold(walker_.log(), from_)) return false;
  const Position floor = header.floor[side].load(acquire);  // SYNC(list hint)

  format::ElementState* first_state = nullptr;
  Position first_top = 0;
  Sequence first_segment = 0;
  for (Position top = began; top > floor && (top = descend(top)) > floor;) {
    const log::Segment& segment = walker_.segment();
    const auto index = static_cast<std::uint32_t>(top - 1 - segment.first());
    format::ElementState& state = states_.at(segment, index);
    if (first_state == nullptr) {
      first_state = &state;
      first_top = top;
      first_segment = segment.ref().sequence;
    }
    const std::uint32_t skip = state.skip[side].load(acquire);  // SYNC(list hint)
    if (skip == 0 && state.taken.load(acquire) == 0) {          // SYNC(removal)
      element_ = states_.element(segment, index);
      if (element_.side == from_) {
        if (top != first_top) {
          const Position passed = std::min<Position>(first_top - top, UINT32_MAX);
          first_state->skip[side].store(static_cast<std::uint32_t>(passed), release);
        }
        top_ = element_.position;
        return true;
      }
    }
    top -= std::clamp<Position>(skip, 1, top);
  }
  if (began > floor) header.floor[side].store(began, release);               // SYNC(list hint)
  if (first_segment != 0) header.spent[side].store(first_segment, release);  // SYNC(list hint)
  return false;
}

void Scan::seek_floor() {
  log::Place& place = cache_.floor[far()];
  walker_.seek(std::max(floor_, place.position));
  walker_.save(place);
}

std::optional<Element> element_at(log::Pin& pin, Position position) {
  log::Walker walker(pin);
  walker.seek(position);
  if (walker.position() != position) return std::nullopt;
  return States().element(walker.segment(), walker.index());
}

}  // namespace shmq::list
