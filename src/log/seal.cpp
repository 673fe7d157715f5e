#include "log/seal.hpp"

#include "format/checksum.hpp"
#include "log/length.hpp"
#include "log/stranded.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "log/walker.hpp"
#include "os/failure.hpp"

namespace shmq::log {
namespace {

AcquiredSlot acquire_small_segment(Log& log) {
  constexpr std::uint32_t bytes = format::min_segment_bytes;
  Pin pin(log);
  for (;;) {
    const Tail tail = find_tail(pin);
    Usage usage = retire_trimmed(tail);
    if (make_room(tail, bytes, usage)) return acquire_segment(tail, usage, bytes, bytes);
    if (tail_ref(log) == tail.segment.ref()) os::fail(Errc::full, explain_full(log));
  }
}

bool has_record_above(Log& log, Id id) {
  Pin pin(log);
  Walker walker(pin);
  walker.seek_end();
  const auto newest = walker.previous();
  return newest && newest->id > id;
}

// Returns the position at which it took effect.
Position rebase(Log& log, Id id) {
  std::optional<AcquiredSlot> acquired;
  Pin pin(log);
  for (;;) {
    const Tail tail = find_tail(pin);
    if (tail.end.id == id) return tail.position();
    const bool blocked = id < tail.end.id && has_record_above(log, id);
    if (blocked && length_from(log, 0) != 0) {
      os::fail(Errc::id_too_small,
               "the last ID of " + log.title() +
                   " cannot go below its newest entry; trim it to nothing first");
    }
    if (blocked && tail.end.count == 0) {
      if (!retire_emptied(tail)) log.fail_corrupt("its deletions are miscounted");
    } else if (!acquired) {
      acquired = acquire_small_segment(log);  // By R3 the tail is then read again.
    } else {
      if (id < tail.end.id) sync_all(log);  // Segments with higher IDs must not come back.
      const Segment next = begin_segment(*acquired, format::link_empty);
      acquired->offer_as(tail.segment.ref().sequence + 1);
      if (!seal(tail, *acquired, next, blocked ? tail.end.id : id)) continue;
      if (!blocked) return tail.position();
      acquired.reset();
    }
  }
}

}  // namespace

Segment begin_segment(const AcquiredSlot& acquired, format::Link first) {
  const Segment segment = acquired.segment();
  // Private until SYNC(commit).
  segment.header().taken.store(format::Progress{0, format::first_link}.encode(), relaxed);
  segment.header().indexed.store(0, relaxed);
  segment.link(format::first_link).store(first, relaxed);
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
  acquired.surrender();
  follow_seal(tail.segment, link);
  announce_entries(next.log());
  announce_room(next.log());  // The old tail can be retired from now on.
  return true;
}

void prepare_to_seal_tail(Log& log) {
  Pin pin(log);
  const Tail tail = find_tail(pin);
  Usage usage = retire_trimmed(tail);
  // A log that is sealed by one rename after another runs out of slots long before it is full.
  if (usage.segments >= format::max_live_segments) make_room(tail, 0, usage);
  acquire_segment(tail, usage, format::min_segment_bytes, format::min_segment_bytes);
}

void seal_tail(Log& log) {
  Pin pin(log);
  Tail tail = find_tail(pin);
  AcquiredSlot acquired =
      acquire_segment(tail, measure(tail), format::min_segment_bytes, format::min_segment_bytes);
  const Segment next = begin_segment(acquired, format::link_empty);
  do {
    tail = find_tail(pin);  // After the claim, by R3.
    acquired.offer_as(tail.segment.ref().sequence + 1);
  } while (!seal(tail, acquired, next, tail.end.id));
}

void set_last_id(Log& log, Id id, const StreamCounters& counters) {
  const Position position = rebase(log, id);
  if (counters.entries_added) {
    log.header().added_offset.store(*counters.entries_added - position, relaxed);
  }
  if (counters.max_removed_id) {
    log.header().max_deleted.store(format::to_pair(*counters.max_removed_id));
  }
}

}  // namespace shmq::log
