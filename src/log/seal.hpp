// Ending the tail, and making a claimed segment the next.
#pragma once

#include <shmq/stream.hpp>

#include "log/acquire.hpp"

namespace shmq::log {

/// Makes a claimed segment empty, with `first` as its first link. All of it is private.
Segment begin_segment(const AcquiredSlot& acquired, format::Link first);

/// Commits with one CAS on the tail's last link; false if that is no longer empty. The claim has
/// been offered as the next sequence. Dying after the CAS leaves a seal that anyone finishes.
bool seal(const Tail& tail, AcquiredSlot& acquired, const Segment& next, Id base);

/// Seals whatever is the tail into a small, empty segment. That may exceed the capacity, and
/// retires nothing.
void seal_tail(Log& log);
/// Leaves the memory for that in an idle slot.
void prepare_to_seal_tail(Log& log);

/// Makes `id` the stream's last ID, by a seal into an empty segment with that base.
///
/// Searching by ID needs the records of live segments to be in order. So to go below a record that
/// is trimmed or deleted, it first retires them all, which is harmless to die in.
/// The counters are only for show, and are stored afterwards.
void set_last_id(Log& log, Id id, const StreamCounters& counters);

}  // namespace shmq::log
