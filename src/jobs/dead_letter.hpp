// Moving a pending entry to the dead-letter stream, exactly once.
//
// The add commits the move, and the ack follows. If a worker dies between them, the next worker
// repeats the move, finds its token in the destination, and only acknowledges. The token is the
// entry's position and its stamp, so an entry that becomes pending anew has a new token. A later
// move from the same group acknowledges the earlier entry before it replaces the token.
#pragma once

#include <functional>

#include "group/view.hpp"

namespace shmq::jobs {

/// Calls `on_added` after the add, unless an earlier attempt made it. Returns false if `owner` does
/// not own the entry. If it throws, the entry is still pending.
bool move_to_dead_letters(const group::View& group, std::string_view group_name,
                          format::Owner owner, const Entry& entry, std::string_view error,
                          Log& destination, const std::function<void()>& on_added);

}  // namespace shmq::jobs
