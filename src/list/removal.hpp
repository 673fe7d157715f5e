// What follows the commit of a removal: marking the elements that its intent describes as taken,
// and closing the state. Whoever finds the state open does it, so all of it can be repeated.
#pragma once

#include <algorithm>
#include <vector>

#include "list/drained.hpp"
#include "list/scan.hpp"
#include "list/state.hpp"

namespace shmq::list {

struct Removal {
  std::uint64_t count = 0;
  bool emptied = false;  // It took the last element.
  bool is_event = count != 0;
};

constexpr Intent keep_intent(Rank lowest, Rank highest, Position limit) noexcept {
  return {static_cast<std::uint64_t>(lowest), static_cast<std::uint64_t>(highest), limit, 0};
}

/// The intent to take every element from one side as far as the element of rank `last`.
constexpr Intent pop_intent(Side side, Rank last, Position limit) noexcept {
  return side == Side::left ? keep_intent(last + 1, INT64_MAX, limit)
                            : keep_intent(INT64_MIN, last - 1, limit);
}

/// The segments that a removal takes from. Tidying looks at every segment, so a removal does that
/// only if it has left one of its own without elements.
class Touched {
 public:
  void add(const log::Segment& segment) {
    if (segments_.empty() || segments_.back().ref() != segment.ref()) segments_.push_back(segment);
  }
  /// Call it once the elements are taken, while the segments are pinned. Returns whether to tidy.
  [[nodiscard]] bool offer_drained() const {
    return std::ranges::count_if(segments_, offer_if_drained) != 0;
  }

 private:
  std::vector<log::Segment> segments_;
};

/// Does what is left of an open removal, whoever began it. False if the elements that this call
/// took have left nothing to tidy.
bool finish_removal(Log& log, State open, const Intent& intent);

}  // namespace shmq::list
