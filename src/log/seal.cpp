#include "log/seal.hpp"

#include "format/checksum.hpp"
#include "log/wait_list.hpp"

namespace shmq::log {

Segment begin_segment(const AcquiredSlot& acquired) {
  const Segment segment = acquired.segment();
  // Private until SYNC(commit).
  segment.header().taken.store(format::Progress{0, format::first_link}.encode(), relaxed);
  segment.header().indexed.store(0, relaxed);
  segment.link(format::first_link).store(format::link_empty, relaxed);
  return segment;
}

bool seal(const Tail& tail, AcquiredSlot& acquired, const Segment& next, Id base) {
  next.slot().first.store(tail.position(), release);  // SYNC(reuse)
  next.header().base = base;
  if (next.log().is_durable()) {
    next.header().checksum = format::segment_checksum(
        next.log().header().identity.file, tail.segment.ref().sequence + 1, tail.position(), base);
  }
  const format::Link link = format::link_sealed(acquired.slot());
  // The commit. SYNC(commit): publishes the segment and its records. SYNC(wake).
  if (!tail.segment.link(tail.end.link_offset).replace(format::link_empty, link, seq_cst)) {
    return false;
  }
  acquired.hand_over();
  follow_seal(tail.segment, link);
  announce_entries(next.log());
  announce_room(next.log());  // The old tail can be retired from now on.
  return true;
}

void seal_tail(Log& log) {
  Pin pin(log);
  Tail tail = find_tail(pin);
  AcquiredSlot acquired =
      acquire_segment(tail, measure(tail), format::min_segment_bytes, format::min_segment_bytes);
  const Segment next = begin_segment(acquired);
  do {
    tail = find_tail(pin);  // After acquiring the slot, by R3.
    acquired.offer_as(tail.segment.ref().sequence + 1);
  } while (!seal(tail, acquired, next, tail.end.id));
}

}  // namespace shmq::log
