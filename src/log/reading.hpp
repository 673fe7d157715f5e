// Reading without a group. Nothing here writes to shared memory but the pin, so a reader that dies
// leaves only a hazard slot to free.
#pragma once

#include <vector>

#include <shmq/options.hpp>

#include "log/walker.hpp"

namespace shmq::log {

/// Where a reader continues: at `place`, skipping IDs up to `after`, which may lie in the future.
struct Bookmark {
  Place place;
  Id after;
  /// How many entries just below `place` were asked for and had gone, until a read reports them.
  std::uint64_t gone = 0;
};

/// Whether entries that have gone from this start on count as missed.
constexpr bool counts_gone(Start start) noexcept {
  return start.kind == Start::Kind::after && !start.ignores_gone;
}

Bookmark resolve(Log& log, Start start);

/// Appends up to `count` entries to `entries`, which is empty, and returns how many it found gone.
/// The walker then pins them. If it `polls`, it polls briefly for the first.
std::uint64_t read_on(Walker& walker, Bookmark& bookmark, std::size_t count, bool polls,
                      std::vector<Entry>& entries);

/// Moves on to the newest entry, if that lies ahead, and returns how many entries it passed over.
std::uint64_t skip_to_newest(Log& log, Bookmark& bookmark);

/// Whether read_on() would return an entry or report a gap.
bool has_unread(Log& log, Bookmark& bookmark);

void read_range(Pin& pin, const Range& range, std::vector<Entry>& entries);
void read_reverse_range(Pin& pin, const Range& range, std::vector<Entry>& entries);

}  // namespace shmq::log
