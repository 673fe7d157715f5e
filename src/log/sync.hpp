// Getting a log onto its disk. Everything here does nothing for a log in memory.
//
// A power loss leaves each sector as it was at the last sync, or at any moment since. So whatever
// the policy, the log syncs where one write must not reach the disk before another:
//  D1. A segment retires only once its successor and the reasons for retiring it are on the disk.
//  D2. Its memory changes only once its retirement is on the disk.
//  D3. Memory is reused only once its blanked cells and bitmap are on the disk.
// recovery.hpp builds on these.
#pragma once

#include <type_traits>

#include "log/log.hpp"

namespace shmq::log {

// All throw Errc::sync_failed.

/// The whole file, and its name.
void sync_all(Log& log);
/// The records that are committed, and all that it takes to find them.
void sync_entries(Log& log);
/// The header, and the slots up to this one.
void sync_front(Log& log, std::uint32_t slot = 0);
/// The whole file, and then the marks that say so, by which recovery knows damage from loss.
void sync_with_marks(Log& log);

/// Before a write: refuses it if it could not be made safe.
void check_syncs(const Log& log);

enum class Change : std::uint8_t {
  entries,  ///< Only records were added. Their own pages are then enough, which is twice as fast.
  other,
};
void follow_sync_policy(Log& log, Change change);
/// After a write: syncs if the store's policy says so.
inline void make_durable(Log& log, Change change = Change::other) {
  if (log.is_durable()) [[unlikely]]
    follow_sync_policy(log, change);
}

/// Runs a write between the two, and returns its result.
template <class Write>
auto durably(Log& log, Write write) {
  if (log.is_durable()) [[unlikely]]
    check_syncs(log);
  if constexpr (std::is_void_v<decltype(write())>) {
    write();
    make_durable(log);
  } else {
    auto result = write();
    make_durable(log);
    return result;
  }
}

/// Its job opens the file anew, so it depends on this handle for nothing.
std::shared_ptr<peers::FlushRequest> make_flush_request(const Log& log);
/// The interval policy's syncs that no write causes. A failure is left for the next write to
/// report.
void sync_if_overdue(Log& log) noexcept;
void sync_if_dirty(Log& log) noexcept;

}  // namespace shmq::log
