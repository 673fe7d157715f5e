// Getting the strings onto their disk. Everything here does nothing for a store in memory.
//
// Writers sync after releasing the lock, so they share syncs and do not hold each other up.
// Whatever the policy, the file is synced where one write must not reach the disk before another:
//  K1. A new file is on the disk before it gets the name.
//  K2. A file is marked as replaced, and punched, only once its name is gone from the disk.
//  K3. Bytes that were written and never committed are zeroes on the disk before they are reused.
// So a power loss leaves a prefix of the committed records, which holds all that were synced. The
// functions that may throw report a failed sync as Errc::sync_failed.
#pragma once

#include "keys/strings.hpp"

namespace shmq::keys {

/// Before a write: refuses it if it could not be made safe.
void check_syncs(const Strings& strings);
/// After a write: syncs if the store's policy says so.
void make_durable(Strings& strings);
/// Syncs the file and its name, or the fact that there is no file.
void sync_strings(Strings& strings);
/// sync_strings(), and then a sync of `synced_end`, by which recovery tells damage from loss.
void sync_with_mark(Strings& strings);

std::shared_ptr<peers::FlushRequest> make_flush_request(peers::Peer& peer);
/// For the interval policy, when no write causes a sync. The next write reports a failure.
void sync_if_overdue(Strings& strings) noexcept;
void sync_if_dirty(Strings& strings) noexcept;

}  // namespace shmq::keys
