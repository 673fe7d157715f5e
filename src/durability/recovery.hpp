// Making a log on a disk whole again after a reboot or a power loss.
//
// The first to open it in a new session does so, under the administration lock. The surviving
// entries are the truth. All else is rebuilt from them, cleared, or left to the log's Retention.
// The commit is the store of the session. No step spoils what an earlier one relied on, so after a
// death or another power loss the next opener starts again.
#pragma once

#include "log/log.hpp"

namespace shmq::durability {

/// Waits for any other peer that is recovering the log, even a paused one. False if the log has
/// been deleted. Throws Errc::corrupt, having lost nothing, if something synced is damaged.
bool recover(Log& log);

}  // namespace shmq::durability
