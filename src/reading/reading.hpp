// Reading without a group. Nothing here writes to shared memory but the pin, so a reader that dies
// leaves only a hazard slot to free.
#pragma once

#include <vector>

#include <shmq/options.hpp>

#include "log/walker.hpp"

namespace shmq::reading {

/// Where a reader continues: at `place`, skipping IDs up to `after`, which may lie in the future.
struct Bookmark {
  log::Place place;
  Id after;
  /// How many entries just below `place` were asked for and had gone, until a read reports them.
  std::uint64_t gone = 0;
  /// Whether `gone` is zero and all that can follow in the place's segment lies above `after`.
  bool wants_all = false;
};

/// Whether entries that have gone from this start on count as missed.
constexpr bool counts_gone(Start start) noexcept {
  return start.kind == Start::Kind::after && !start.ignores_gone;
}

Bookmark resolve(Log& log, Start start);

/// Does the rest of read_on(), across seals, gaps and deletions.
std::uint64_t walk_on(log::Pin& pin, Bookmark& bookmark, std::size_t count,
                      std::vector<Entry>& entries);

/// Appends up to `count` entries to `entries`, which is empty, and returns how many it found gone.
/// The pin then covers them. If it `polls`, it polls briefly for the first.
[[gnu::always_inline]] inline std::uint64_t read_on(log::Pin& pin, Bookmark& bookmark,
                                                    std::size_t count, bool polls,
                                                    std::vector<Entry>& entries) {
  log::Place& place = bookmark.place;
  if (bookmark.wants_all && can_resume(pin, place)) [[likely]] {
    if (polls) log::poll_briefly(place);
    if (!place.segment.may_have_deletions()) [[likely]] {
      const format::Link end = collect_run(place, count, 0, entries);
      if (!entries.empty()) bookmark.after = entries.back().id();
      if (end == format::link_empty) [[likely]]
        return 0;
    }
  }
  return walk_on(pin, bookmark, count, entries);
}

/// Moves on to the newest entry, if that lies ahead, and returns how many entries it passed over.
std::uint64_t skip_to_newest(Log& log, Bookmark& bookmark);

/// Whether read_on() would return an entry or report a gap.
bool has_unread(Log& log, Bookmark& bookmark);

void read_range(log::Pin& pin, const Range& range, std::vector<Entry>& entries);
void read_reverse_range(log::Pin& pin, const Range& range, std::vector<Entry>& entries);

}  // namespace shmq::reading
