// Making the strings file on a disk whole again after a reboot or a power loss, and the syncs that
// this relies on. The commit is the store of a session, so whoever comes after a death starts
// again.
#pragma once

#include "keys/table.hpp"

namespace shmq::keys {

/// Does nothing unless the file is on a disk and from an earlier session. Keeps the records that
/// are whole, and derives the rest of the file from them. Waits for another recovering peer, even a
/// paused one. False if the file has lost its name. Throws Errc::corrupt, having changed nothing,
/// if a record that was synced is damaged.
bool recover_strings(peers::Peer& peer, const Table& table);

/// Unshared syncs, for K2 and K3 in sync.hpp. After a failure, later writes are refused too.
void sync_names(const peers::Peer& peer);
void sync_file(const peers::Peer& peer, const Table& table);

}  // namespace shmq::keys
