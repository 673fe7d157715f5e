// The syncs that order a log's own steps on a disk. They do nothing for a log in memory.
//
// A power loss leaves each sector as it was at the last sync, or at any moment since. So whatever
// the policy, the log syncs where one write must not reach the disk before another:
//  D1. A segment retires only once its successor and the reasons for retiring it are on the disk.
//  D2. Its memory changes only once its retirement is on the disk.
//  D3. Memory is reused only once its blanked delivery tables and bitmap are on the disk.
// durability/recovery.hpp builds on these. Every function here throws Errc::sync_failed.
#pragma once

#include "log/log.hpp"
#include "peers/syncing.hpp"

namespace shmq::log {

/// Syncs the whole file, and its name.
void sync_all(Log& log);
/// Syncs the header, and the slots up to this one.
void sync_front(Log& log, std::uint32_t slot = 0);

/// Refuses a write that could not be made durable, because an earlier sync has failed.
inline void check_syncs(const Log& log) {
  if (log.is_durable()) [[unlikely]]
    peers::check_not_failed(log.header().durability.whole.clock, log.path());
}

}  // namespace shmq::log
