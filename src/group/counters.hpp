// A group's totals of entries that were missed, dropped and dead-lettered. They never fall.
//
// Each is raised in a step of its own, next to the commit that it counts. Dying between the two
// leaves the total short by that one operation. Nothing in the protocol depends on them.
#pragma once

#include "group/view.hpp"
#include "log/segment.hpp"

namespace shmq::group {

using Counter = format::Shared<std::uint64_t> format::GroupCounters::*;

inline void add_to(const View& group, Counter counter, std::uint64_t amount) noexcept {
  // Once the group is destroyed, its block may be another group's.
  if (group.exists()) (group.block().counters.*counter).fetch_add(amount, relaxed);
}

/// For a group that is being created.
void reset_counters(format::GroupBlock& block) noexcept;

/// Before a sealed segment retires: tells those who watch the group's change marks. False if the
/// group has finished with the segment, so that nothing changes.
bool announce_drop(const View& group, const log::Segment& segment);

/// For whoever has just retired the pinned segment: counts its pending entries as dropped.
void count_drop(const View& group, const log::Segment& segment);

/// How many entries count_drop() has counted that no worker has yet been told of.
std::uint64_t take_drops_to_report(const View& group) noexcept;

}  // namespace shmq::group
