// Turning the strings file of store format 2 into a root and a table.
//
// They are built beside the old file, which nothing changes. The commit is the rename of the new
// root over it. Dying before that leaves files that the next attempt removes.
#pragma once

#include "peers/peer.hpp"

namespace shmq::keys {

/// Waits for a rival, even a paused one, and does nothing if that has finished. Throws
/// Errc::corrupt or no_space.
void upgrade_strings(peers::Peer& peer, const os::File& old);

}  // namespace shmq::keys
