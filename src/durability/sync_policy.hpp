// Syncing a log after a write, as the store's policy asks. For a log in memory, nothing here does
// anything. A failed sync throws Errc::sync_failed.
#pragma once

#include <memory>
#include <type_traits>

#include "log/sync.hpp"
#include "peers/deferral.hpp"

namespace shmq::durability {

/// Syncs the committed records, and all that it takes to find them.
void sync_entries(Log& log);

/// Syncs the whole file, and then the marks by which recovery tells damage from loss.
inline void sync_with_marks(Log& log) {
  log::sync_all(log);
  log::sync_front(log);
}

using peers::Change;

void follow_sync_policy(Log& log, Change change);

/// After a write: syncs if the store's policy says so, or leaves that to the thread's Deferral.
inline void make_durable(Log& log, Change change = Change::other) {
  if (log.is_durable()) [[unlikely]]
    follow_sync_policy(log, change);
}

/// Runs a write between log::check_syncs() and make_durable(), and returns its result.
template <class Write>
auto durably(Log& log, Write write) {
  log::check_syncs(log);
  if constexpr (std::is_void_v<decltype(write())>) {
    write();
    make_durable(log);
  } else {
    auto result = write();
    make_durable(log);
    return result;
  }
}

/// A request for the flusher. Its job opens the file anew, so it may outlive this handle.
std::shared_ptr<peers::FlushRequest> make_flush_request(const Log& log);

/// Syncs if the interval has passed with no write to do it. The next write reports a failure.
void sync_if_overdue(Log& log) noexcept;

/// Syncs if any write has been left unsynced under the interval policy.
void sync_if_dirty(Log& log) noexcept;

/// If the log has been renamed since this handle was opened, syncs the file under its new name.
void sync_renamed(const Log& log);

}  // namespace shmq::durability
