// Deleting and trimming entries with regard to the groups.
//
// An entry's removal and each group's acknowledgement of it are separate commits. Dying between
// them leaves an entry that is pending without its fields, or acknowledged and still in the stream.
#pragma once

#include <span>
#include <vector>

#include <shmq/options.hpp>

#include "group/view.hpp"

namespace shmq::group {

std::vector<Removal> remove_entries(Log& log, std::span<const Id> ids, References references);
/// Sets `removed_any` if it removed an entry. One that had gone before is also reported as removed.
std::vector<Removal> acknowledge_and_remove(const View& group, std::span<const Id> ids,
                                            References references, bool& removed_any);
/// Returns how many entries went. It leaves their memory to log::free_emptied().
std::uint64_t trim(Log& log, const TrimOptions& options);

}  // namespace shmq::group
