// Moving a pending entry to another stream, exactly once.
//
// The add commits the move, and the ack follows. Whoever dies in between leaves the entry pending
// with all its deliveries used, so the next worker moves it again and finds the token there. The
// token is the entry's position and its cell's stamp, which tells one time of being pending from
// the next. A later move from the same group acknowledges the entry before replacing the token.
#pragma once

#include "group/membership.hpp"
#include "log/tail.hpp"

namespace shmq::group {

/// False if the entry is not the member's. If it throws, the entry is still pending.
bool move_to_dead_letters(const View& group, const Member& member, Id id, log::Log& destination,
                          const Message& letter);

}  // namespace shmq::group
