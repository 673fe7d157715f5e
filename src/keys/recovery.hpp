// Making the keys of a store on a disk whole again after a reboot or a power loss.
//
// Each of the two steps commits with the store of a session. Neither spoils what it goes by, so
// whoever comes after a death or another power loss starts again.
#pragma once

#include "keys/table.hpp"
#include "peers/peer.hpp"

namespace shmq::keys {

class Space;

inline bool needs_recovery(const peers::Peer& peer, const Table& table) noexcept {
  // SYNC(session)
  return peer.is_durable() && table.header().session.load(seq_cst) != peer.session();
}

/// Keeps the records that are whole, and derives the rest of the file from them. Waits for a rival,
/// even a paused one. False if the file has lost its name. Throws Errc::corrupt, having changed
/// nothing, if a record that was synced is damaged.
bool recover_strings(peers::Peer& peer, const Table& table);

/// The strings and each log reach the disk apart. Once in a session, this gives every log with a
/// deadline its timer, and removes a string whose name an admitted log has: a log's deletion is
/// always synced, so that string is the older. Takes a turn. If it fails, the next opener tries.
void reconcile(Space& space) noexcept;

}  // namespace shmq::keys
