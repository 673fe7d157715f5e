// What workers and DeadLetters share.
#pragma once

#include "api/state.hpp"

namespace shmq::detail {

/// Removes the dead letters of this entry of the group's that were added from that millisecond on.
std::size_t drop_dead_letter(const GroupState& of, std::string_view letters, Id entry,
                             std::uint64_t since_ms);

}  // namespace shmq::detail
