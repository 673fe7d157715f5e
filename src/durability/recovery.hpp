// Making a log on a disk whole again after a reboot or a power loss.
//
// The first to open it in a new session does so, under the administration lock. The surviving
// entries are the truth. All else is rebuilt from them, cleared, or handed to the log's holders.
// The commit is the store of the session. No step spoils what an earlier one went by, so whoever
// comes after a death or another power loss starts again.
#pragma once

#include "log/log.hpp"

namespace shmq::durability {

/// Waits for a rival, even a paused one. False if the log turns out to have been deleted. Throws
/// Errc::corrupt, having lost nothing, if something that was synced is damaged.
bool recover(Log& log);

}  // namespace shmq::durability
