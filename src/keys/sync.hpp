// Getting the strings onto their disk by the store's policy. Everything here does nothing for a
// store in memory, and the functions that may throw report a failed sync as Errc::sync_failed.
//
// Writers sync after their commit, and share syncs. disk.hpp has the syncs that order writes.
#pragma once

#include "keys/disk.hpp"
#include "keys/strings.hpp"

namespace shmq::keys {

/// After a write: syncs if the store's policy says so.
void make_durable(Strings& strings);
/// Syncs every commit so far, or the fact that there are no strings.
void sync_strings(Strings& strings);
/// sync_strings(), and then a sync of the marks by which recovery tells damage from loss.
void sync_with_mark(Strings& strings);

std::shared_ptr<peers::FlushRequest> make_flush_request(peers::Peer& peer);
/// For the interval policy, when no write causes a sync. The next write reports a failure.
void sync_if_overdue(Strings& strings) noexcept;
void sync_if_dirty(Strings& strings) noexcept;

}  // namespace shmq::keys
