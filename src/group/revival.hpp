// Forcing an entry to be pending although it has been acknowledged, or never delivered.
//
// Marks, hints and recyclers may all have found it not pending, which by G2 holds for an epoch.
//  1. Its state is set to "reviving". A scan that meets that sets it back, so none passes over it.
//  2. The cursor gets a new epoch and a version bump, which void all that was concluded before.
//  3. The state goes from "reviving" to pending: the commit.
// Dying before the commit leaves the entry as it was.
#pragma once

#include "group/ledger.hpp"
#include "group/membership.hpp"

namespace shmq::group {

/// Gives the entry the time and count of `desired`, and `member` as its owner, or none if null.
/// Returns false if the entry is pending, or if a race was lost and the caller should look again.
bool revive(const View& group, const log::Segment& segment, std::uint32_t index,
            DeliveryState desired, Member* member);

}  // namespace shmq::group
