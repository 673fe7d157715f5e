// What keeps a list's segments from being recycled, and removing the files of lists that are empty.
// Removing them is housekeeping, which others repeat if a peer dies.
#pragma once

#include "list/element.hpp"

namespace shmq::list {

const log::Retention& list_retention() noexcept;

/// Destroys the log if the list is empty and nobody sleeps on it. The "destroyed" link competes
/// with pushes, so none is lost.
void reclaim(Log& log) noexcept;

/// A handle calls these two when it starts and stops using the log, so that sweeps leave its file
/// alone in between. Otherwise the handle would make the file again, which brings the next sweep
/// nearer, and those who use many empty lists would never come to rest. Each is one store, and
/// dying between them leaves the ID of a dead peer, which protects nothing.
inline void start_using(Log& log) { header_of(log).user.store(log.peer().id(), relaxed); }
inline void stop_using(Log& log) noexcept {
  const PeerId user = header_of(log).user.load(relaxed);  // The word is only a hint.
  if (log.peer().is(user)) header_of(log).user.replace(user, 0, relaxed);
}

/// Call it before making a list's file. Now and then it reclaims some of the store's lists that no
/// living peer uses, so that those left by dead peers cannot pile up.
void sweep(peers::Peer& peer) noexcept;

}  // namespace shmq::list
