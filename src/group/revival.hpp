// Forcing an entry to be pending although it has been acknowledged, or never delivered.
//
// Marks, hints and recyclers' verdicts may all say that it is not, and by G2 they hold for an
// epoch.
//  1. The cell is set to "reviving". A scan that meets it sets it back, so none passes over it.
//  2. The cursor gets a new epoch, which voids all that was concluded before, and is fenced.
//  3. The cell goes from "reviving" to pending: the commit.
// Dying before the commit leaves the entry as it was.
#pragma once

#include "group/ledger.hpp"
#include "group/membership.hpp"

namespace shmq::group {

/// Gives the cell the time and count of `desired`, and `member` as its owner, or else nobody. False
/// if the entry is pending, or if something has got in the way and the caller should look again.
bool revive(const View& group, const log::Segment& segment, std::uint32_t index,
            DeliveryState desired, Member* member);

}  // namespace shmq::group
