// Removing elements: pops, trims, and removal by value. Each commits as state.hpp describes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "list/queue.hpp"

namespace shmq::list {

/// Polls for one stretch, if the last pop from this side left off at the end of the log.
inline void poll_briefly(log::Walker& walker, const ScanCache& cache, Side side) {
  const log::Place& place = cache.floor[index_of(opposite(side))];
  if (place.segment.data() != nullptr && walker.try_resume(place))
    log::poll_briefly(walker.next_link());
}

/// Sets `entries` to up to `count` elements from one side, which the pin then covers.
Removal pop(log::Pin& pin, Popper& popper, Side side, std::size_t count,
            std::vector<Entry>& entries);

/// Keeps the elements from index `first` to `last`, which count as Redis's do.
Removal trim(Log& log, std::int64_t first, std::int64_t last);
inline Removal clear(Log& log) { return trim(log, 1, 0); }

/// Removes the first `count` elements with these bytes.
Removal remove(Log& log, ScanCache& cache, std::string_view bytes, std::size_t count, Side from);

}  // namespace shmq::list
