// Removing elements: pops, trims, and removal by value. Each commits as state.hpp describes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "list/scan.hpp"
#include "list/state.hpp"
#include "log/wait.hpp"

namespace shmq::list {

struct Removal {
  std::uint64_t count = 0;
  bool emptied = false;  // It took the last element.
  bool is_event = count != 0;
};

constexpr Intent keep_intent(Rank lowest, Rank highest, Position limit) noexcept {
  return {static_cast<std::uint64_t>(lowest), static_cast<std::uint64_t>(highest), limit, 0};
}

/// For taking all from one side as far as the element of rank `last`.
constexpr Intent pop_intent(Side side, Rank last, Position limit) noexcept {
  return side == Side::left ? keep_intent(last + 1, INT64_MAX, limit)
                            : keep_intent(INT64_MIN, last - 1, limit);
}

/// What one handle keeps from call to call.
struct Popper {
  Trail trail;
  std::vector<format::ListCell*> cells;
  std::size_t run = 0;  // Elements popped since it last left or found the list empty.
};

/// Polls for one stretch, if the last pop from this side left off at the end of the log.
inline void linger(log::Walker& walker, const Trail& trail, Side side) {
  const log::Place& place = trail.floor[index_of(opposite(side))];
  if (place.segment.data() != nullptr && walker.try_resume(place)) log::linger(walker.next_link());
}

/// Sets `entries` to up to `count` elements from one side, which the pin then covers.
Removal pop(log::Pin& pin, Popper& popper, Side side, std::size_t count,
            std::vector<Entry>& entries);

/// Keeps the elements from index `first` to `last`, which count as Redis's do.
Removal trim(Log& log, std::int64_t first, std::int64_t last);
inline Removal clear(Log& log) { return trim(log, 1, 0); }

/// Removes the first `count` elements with these bytes.
Removal remove(Log& log, Trail& trail, std::string_view bytes, std::size_t count, Side from);

/// Does what is left of an open removal, whoever began it. False if the cells that this call took
/// have left nothing to tidy.
bool finish_removal(Log& log, State open, const Intent& intent);

}  // namespace shmq::list
