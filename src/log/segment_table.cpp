#include "log/segment_table.hpp"

namespace shmq::log {

using format::slot_word;
using format::SlotState;

void check_was_retired(const Log& log, SegmentRef ref) {
  if (tail_ref(log).sequence <= ref.sequence) log.fail_corrupt("its newest segment is missing");
}

// The link has committed the seal. Every helper takes the same steps here, so the sealer may die or
// pause anywhere after its CAS.
SegmentRef follow_seal(const Segment& segment, format::Link link) {
  Log& log = segment.log();
  if (link == format::link_destroyed) {
    log.mark_deleted();
    log.fail_deleted();
  }
  const SegmentRef next{segment.ref().sequence + 1, format::sealed_slot(link)};
  if (!format::is_sealed(link) || next.slot >= slots(log).size() ||
      next.sequence > SegmentRef::SequenceBits::max) {
    log.fail_corrupt("a link has an impossible value");
  }
  if (tail_ref(log).sequence >= next.sequence) return next;

  const End end = segment.find_end();
  // SYNC(tail) publishes these three stores.
  segment.slot().count.store(end.count, release);  // SYNC(reuse)
  segment.slot().last_ms.store(end.id.ms, relaxed);
  segment.slot().last_seq.store(end.id.seq, relaxed);

  // By R3 a paused helper cannot mistake a later acquisition of the slot for this one.
  format::SharedPair& word = log.front().slots[next.slot].word;
  const format::Pair seen = word.load_halves();
  if (seen.low == slot_word(SlotState::acquired, next.sequence)) {
    word.replace(seen, {slot_word(SlotState::live, next.sequence), 0});  // SYNC(segment)
  }
  log.header().tail.replace(segment.ref().encode(), next.encode(), seq_cst);  // SYNC(tail)
  if (tail_ref(log).sequence < next.sequence) log.fail_corrupt("its segments are out of order");
  return next;
}

Tail find_tail(Pin& pin) {
  for (;;) {
    const Segment segment = pin_tail(pin);
    const End end = segment.find_end();
    if (end.link == format::link_empty) return {segment, end};
    follow_seal(segment, end.link);
  }
}

std::optional<SegmentRef> segment_before(const Log& log, Sequence sequence) {
  std::optional<SegmentRef> best;
  for_each_sealed(log, sequence, [&](const Sealed& sealed) {
    if (!best || sealed.ref.sequence > best->sequence) best = sealed.ref;
  });
  return best;
}

void bump_slot_versions(Log& log) {
  for (format::Slot& slot : slots(log)) {
    // A failed CAS means that the slot has retired or had a version bump since, which will do.
    const format::Pair word = slot.word.load();
    if (format::slot_state(word.low) == SlotState::live) {
      slot.word.replace(word, {word.low, word.high + 1});  // SYNC(version)
    }
  }
}

}  // namespace shmq::log
