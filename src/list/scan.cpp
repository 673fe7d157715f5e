#include "list/scan.hpp"

#include <algorithm>

namespace shmq::list {

// Enters the segment of the newest entry below `top` that is still there. Returns the position
// after that entry, or zero if there is none.
Position Scan::descend(Position top) {
  if (descending_ && top > walker_.segment().first()) return top;
  const log::Segment& deep = trail_.deep.segment;
  if (deep.data() != nullptr && deep.first() < top &&
      top <= log::Sealed{deep.ref(), &deep.slot()}.end()) {
    walker_.try_resume(trail_.deep);
  }
  walker_.seek(top - 1);
  if (walker_.position() != top - 1 && !walker_.previous()) return 0;
  if (walker_.position() >= top) walker_.log().fail_corrupt("its segments are out of order");
  walker_.keep_pins();
  descending_ = true;
  if (walker_.segment().ref() != log::tail_ref(walker_.log())) walker_.save(trail_.deep);
  return walker_.position() + 1;
}

bool Scan::next_down() {
  format::ListHeader& header = header_of(walker_.log());
  const std::size_t side = index_of(from_);
  const Position began = std::exchange(top_, 0);
  if (!may_hold(walker_.log(), from_)) return false;
  const Position floor = header.floor[side].load(acquire);  // SYNC(list hint)

  format::ListCell* first_cell = nullptr;
  Position first_top = 0;
  format::Sequence first_segment = 0;
  for (Position top = began; top > floor && (top = descend(top)) > floor;) {
    const log::Segment& segment = walker_.segment();
    const auto index = static_cast<std::uint32_t>(top - 1 - segment.first());
    format::ListCell& cell = cells_.at(segment, index);
    if (first_cell == nullptr) {
      first_cell = &cell;
      first_top = top;
      first_segment = segment.ref().sequence;
    }
    const std::uint32_t skip = cell.skip[side].load(acquire);  // SYNC(list hint)
    if (skip == 0 && cell.taken.load(acquire) == 0) {          // SYNC(removal)
      element_ = cells_.element(segment, index);
      if (element_.side == from_) {
        if (top != first_top) {
          const Position passed = std::min<Position>(first_top - top, UINT32_MAX);
          first_cell->skip[side].store(static_cast<std::uint32_t>(passed), release);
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
  log::Place& place = trail_.floor[far()];
  walker_.seek(std::max(floor_, place.position));
  walker_.save(place);
}

std::optional<Element> element_at(log::Pin& pin, Position position) {
  log::Walker walker(pin);
  walker.seek(position);
  if (walker.position() != position) return std::nullopt;
  return Cells().element(walker.segment(), walker.index());
}

}  // namespace shmq::list
