// A group's totals of entries that were missed, dropped and dead-lettered. They never fall.
//
// Each is raised in a step of its own, next to the commit that it counts. Dying between the two
// leaves the total short by that one operation. Nothing in the protocol depends on them.
#pragma once

#include "group/view.hpp"

namespace shmq::group {

using Counter = format::Shared<std::uint64_t> format::GroupCounters::*;

inline void add_to(const View& group, Counter counter, std::uint64_t amount) noexcept {
  // Once the group is destroyed, its block may be another group's.
  if (group.exists()) (group.block().counters.*counter).fetch_add(amount, relaxed);
}

}  // namespace shmq::group
