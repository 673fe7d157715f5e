// Making the strings file on a disk whole again after a reboot or a power loss, and the syncs that
// this relies on. The commit is the store of a session, so whoever comes after a death starts
// again.
#pragma once

#include "keys/table.hpp"
#include "peers/peer.hpp"

namespace shmq::keys {

inline bool needs_recovery(const peers::Peer& peer, const Table& table) noexcept {
  // SYNC(session)
  return peer.is_durable() && table.header().session.load(seq_cst) != peer.session();
}

/// Keeps the records that are whole, and derives the rest of the file from them. Waits for a rival,
/// even a paused one. False if the file has lost its name. Throws Errc::corrupt, having changed
/// nothing, if a record that was synced is damaged.
bool recover_strings(peers::Peer& peer, const Table& table);

/// For K2 and K3 in sync.hpp, which cannot wait for others' syncs. A failure refuses later writes
/// too.
void sync_names(const peers::Peer& peer);
void sync_file(const peers::Peer& peer, const Table& table);

}  // namespace shmq::keys
