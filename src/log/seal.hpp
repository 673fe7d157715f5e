// Sealing: ending the tail, and making an acquired segment the next.
#pragma once

#include "log/acquire.hpp"

namespace shmq::log {

/// Makes an acquired segment empty. No other peer sees it yet.
Segment begin_segment(const AcquiredSlot& acquired);

/// Commits with one CAS on the tail's last link; false if that is no longer empty. The slot has
/// been offered as the next sequence. If the caller dies after the CAS, the next peer to meet the
/// link advances the tail.
bool seal(const Tail& tail, AcquiredSlot& acquired, const Segment& next, Id base);

/// Seals the tail into a small, empty segment. That may exceed the capacity, and retires nothing.
void seal_tail(Log& log);

}  // namespace shmq::log
