// Making the strings on a disk whole again after a reboot or a power loss.
//
// Each link holds the checksum of the commit that it leads to. So recovery follows the chain from
// the root for as long as the links are right, ends it there, and derives the rest again. The
// commit is the store of a session, so whoever comes after a death starts again.
#pragma once

#include "keys/root.hpp"

namespace shmq::keys {

/// Does nothing unless the root is on a disk and from an earlier session. Waits for another
/// recovering peer, even a paused one. False if the root has lost its name. Throws Errc::corrupt,
/// having changed no record, if a commit that was synced is damaged.
bool recover_strings(Root& root);

}  // namespace shmq::keys
