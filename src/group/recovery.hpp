// Making a stream's groups agree with its entries after a reboot or a power loss.
//
// The cursor and each delivery state may be as they were at any moment since the last sync. A
// cursor that is ahead of the states would lose entries, so on a disk every read stamps its states
// at once, and recovery rewinds the cursor to the first entry with no stamp. A cursor that is
// behind the states only causes redelivery, once a new epoch tells the old stamps from the new.
//
// Whatever the policy, groups sync where one write must not reach the disk before another:
//  D4. A group's block and a consumer's name are on the disk before they are in use.
//  D5. What was taken from a consumer is on the disk before its deletion commits.
//  D6. A dead letter is on the disk after the stamp that its token names, and before its ack.
#pragma once

#include "log/log.hpp"

namespace shmq::group {

/// Each group commits with the CAS on its cursor, and may be recovered again.
void recover_groups(Log& log, log::RecoveryCause cause);

}  // namespace shmq::group
