// Getting rid of what the companions of a stream no longer need to hold.
#pragma once

#include <string_view>

#include "group/view.hpp"

namespace shmq::jobs {

/// Deletes the letters that wait for this group, unless it has been destroyed.
void destroy_retries(const group::View& group, std::string_view name);
/// Deletes the letters that wait under this name, if the stream has no such group. Whoever has made
/// their companion calls it, and so does whoever has destroyed the group. SYNC(companions).
void destroy_stray_retries(Log& stream, std::string_view group) noexcept;

/// Gives back the memory of the entries at a companion's start that its group has finished.
void trim_finished(const group::View& companion);

}  // namespace shmq::jobs
