// Getting the strings onto their disk. Everything here does nothing for a store in memory.
//
// Writers sync after their turn, so they share syncs and nobody waits for the disk to get the turn.
// Whatever the policy, the file is synced where one write must not reach the disk before another:
//  K1. A new file is on the disk before it gets the name.
//  K2. A file is marked as replaced, and punched, only once its name is gone from the disk.
//  K3. Bytes that were written and never committed are zeroes on the disk before they are reused.
// So a power loss leaves a prefix of the committed records, which holds all that were synced.
#pragma once

#include "keys/strings.hpp"

namespace shmq::keys {

// All throw Errc::sync_failed.

/// Before a write: refuses it if it could not be made safe.
void check_syncs(const Strings& strings);
/// After one: syncs if the store's policy says so.
void make_durable(Strings& strings);
/// The file and its name, or that there is none.
void sync_strings(Strings& strings);
/// The same, and then the mark that says so, by which recovery knows damage from loss.
void sync_with_mark(Strings& strings);

std::shared_ptr<peers::FlushRequest> make_flush_request(peers::Peer& peer);
/// The interval policy's syncs that no write causes. A failure is left for the next write to
/// report.
void sync_if_overdue(Strings& strings) noexcept;
void sync_if_dirty(Strings& strings) noexcept;

}  // namespace shmq::keys
