// Giving back the segments of a list whose entries are all taken, in any order. It is housekeeping,
// which others repeat if a peer dies.
#pragma once

#include "list/element.hpp"

namespace shmq::list {

/// Whether every entry of this pinned, sealed segment is taken.
bool is_drained(const log::Segment& segment);

/// Retires the segments that hold no element, and wakes those who wait for room.
void tidy(Log& log) noexcept;

/// Whether this pinned segment is drained. If so, it clears the mark that would make the next
/// tidy() pass over it as stranded.
bool offer_if_drained(const log::Segment& segment);

/// Calls tidy() if this pinned, sealed segment is drained.
void tidy_sealed(const log::Segment& segment) noexcept;

/// Call it after a removal that took from this pinned segment and no other.
inline void tidy_if_drained(const log::Segment& segment) noexcept {
  if (log::tail_ref(segment.log()) != segment.ref()) tidy_sealed(segment);
}

}  // namespace shmq::list
