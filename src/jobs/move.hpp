// Moving an entry to another stream, exactly once.
//
// The add commits the move, and the entry is then acknowledged or removed at its origin. If the
// mover dies between the two, the next one repeats the move, finds its token in the destination,
// and takes only the second step. A later move from the same origin takes that step before it
// replaces the token.
#pragma once

#include <functional>

#include "jobs/pending_entry.hpp"

namespace shmq::jobs {

/// What to add, and where.
struct Delivery {
  Message message;
  Log& destination;
  /// Called after the add, unless an earlier attempt has made it.
  std::function<void()> on_added;
};

enum class MoveKind : std::uint8_t { dead_letter, scheduled };

/// Moves a pending entry, and acknowledges it. Its token is its position and its stamp, so an entry
/// that becomes pending anew has a new one. False if `owner` does not own it. If this throws, the
/// entry is still pending.
bool move_pending(const group::View& group, Location location, format::Owner owner, MoveKind kind,
                  const Delivery& delivery);

/// Moves an entry that no group need have read, and removes it. False if it has gone, or another
/// peer has moved it.
bool move_entry(Log& source, Id id, const Delivery& delivery);

}  // namespace shmq::jobs
