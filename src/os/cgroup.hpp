// The memory limit of this process's control group. Pages of tmpfs count against it, and going past
// it ends in an OOM kill instead of an error.
#pragma once

#include <cstdint>
#include <optional>

namespace shmq::os {

/// The lowest limit of the group and those above it. Empty if there is none, or none can be read.
std::optional<std::uint64_t> memory_limit();

/// The bytes left before this cgroup, or one above it, is at its limit. Cached files count as free.
std::optional<std::uint64_t> memory_left();

}  // namespace shmq::os
