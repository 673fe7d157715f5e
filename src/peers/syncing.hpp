// The store's sync policy, and how the writers of one file share a sync.
//
// A writer needs a sync that begins after its commit. If one is under way it sleeps until that
// ends, and then one of the sleepers makes the next for all. Nobody depends on that maker: whoever
// has waited a few times as long as a sync takes makes their own.
#pragma once

#include <functional>

#include <shmq/error.hpp>
#include <shmq/options.hpp>

#include "peers/peer.hpp"

namespace shmq::peers {

SyncPolicy decode_sync_policy(std::uint64_t word) noexcept;
SyncPolicy sync_policy(const Peer& peer);
/// Commits with one store, and then syncs the store file.
void set_sync_policy(Peer& peer, const SyncPolicy& policy);
/// Applies an opener's choice by the rule in StoreOptions. Commits with one CAS, and syncs it.
void adopt_sync_policy(Peer& peer, const SyncPolicy& policy);
/// Throws Errc::invalid_argument.
void check_sync_policy(const SyncPolicy& policy);

/// Throws Errc::sync_failed if a sync of this file has failed since the store was recovered. The
/// kernel has then given up on some of its pages, and a later sync would not say so.
void check_not_failed(const format::SyncClock& clock, const std::string& path);

/// For a write that has committed, and whose sync this process could not begin. Any other code than
/// Errc::sync_failed would tell the caller that nothing had changed.
[[noreturn]] void fail_unsynced(const Error& cause);

/// Returns once `sync` has run from start to end during this call, here or in another thread, or
/// once `is_needless` holds.
void share_sync(format::SharedSync& shared_sync, format::SyncClock& clock, const std::string& path,
                const std::function<void()>& sync, const std::function<bool()>& is_needless = {});
/// Shares a sync of the whole file, and updates the file's SyncClock.
void share_sync(format::SyncState& state, const std::string& path,
                const std::function<void()>& sync);

/// After a write: whether the policy wants the caller to sync now. If it wants a sync later, the
/// request goes to the peer's Flusher.
bool wants_sync_after_write(Peer& peer, format::SyncClock& clock,
                            const std::shared_ptr<FlushRequest>& request);
/// For a FlushRequest's job. `open` returns the file's clock, and null if the file has gone.
std::optional<os::Instant> flush_when_due(const Peer& peer,
                                          const std::function<format::SyncClock*()>& open,
                                          const std::function<void()>& sync) noexcept;
/// Whether the policy's interval has passed with writes unsynced. True for one caller only.
bool is_sync_overdue(const Peer& peer, format::SyncClock& clock);

}  // namespace shmq::peers
