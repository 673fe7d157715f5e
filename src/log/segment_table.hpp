// Which segments make up the stream now. The table of slots is the only directory: segments grow
// with the stream, so there are a few hundred at most and a scan is cheap.
//
// Invariants:
//  R1. The segment that `tail` names is live, and so cannot be retired.
//  R2. `tail` passes a segment only after its count and last ID are in its slot and its successor
//      is live. So every live segment below `tail` is sealed and described by its slot.
//  R3. A slot is never offered for a sequence that it has been live with, or a lower one.
#pragma once

#include <optional>
#include <span>

#include "log/pin.hpp"
#include "log/segment.hpp"

namespace shmq::log {

inline std::span<format::Slot> slots(const Log& log) {
  return {log.front().slots, log.limit(log.header().slot_limit, format::max_slots)};
}

inline SegmentRef tail_ref(const Log& log) noexcept {
  return SegmentRef::decode(log.header().tail.load(seq_cst));  // SYNC(tail)
}

inline bool is_live(const Log& log, SegmentRef ref) noexcept {
  // SYNC(pin), SYNC(segment)
  return log.front().slots[ref.slot].word.low.load(seq_cst) ==
         format::slot_word(format::SlotState::live, ref.sequence);
}

/// For a segment that turned out not to be live: throws if that breaks R1, so that no retry spins.
void check_was_retired(const Log& log, SegmentRef ref);

/// Empty if the segment has been retired.
inline std::optional<Segment> try_pin(Pin& pin, SegmentRef ref) {
  pin.move_to(ref.sequence);
  if (is_live(pin.log(), ref)) [[likely]]
    return Segment(pin.log(), ref);
  check_was_retired(pin.log(), ref);
  return std::nullopt;
}

/// The newest segment, or the one before it if that has just been sealed. Throws stream_deleted if
/// the log has been renamed, so that no handle adds to a segment of a later name generation.
[[gnu::always_inline]] inline Segment pin_tail(Pin& pin) {
  for (;;) {
    const SegmentRef ref = tail_ref(pin.log());
    pin.move_to(ref.sequence);
    if (pin.log().is_renamed()) [[unlikely]]  // SYNC(generation)
      pin.log().fail_deleted();
    if (is_live(pin.log(), ref)) [[likely]]
      return {pin.log(), ref};
    check_was_retired(pin.log(), ref);
  }
}

/// Follows the link that ends a pinned segment, to the successor that it names. First does whatever
/// the sealer has not yet done. Throws Errc::stream_deleted for a "destroyed" link.
SegmentRef follow_seal(const Segment& segment, format::Link link);

struct Tail {
  Segment segment;
  End end;

  [[nodiscard]] Position position() const noexcept { return segment.first() + end.count; }
};

/// The end of the stream: a segment whose last link was empty at some moment during the call.
Tail find_tail(Pin& pin);

/// What the slot of a sealed segment says. If the segment is retired meanwhile the values may be
/// another's, which shows when it is pinned.
struct Sealed {
  SegmentRef ref;
  const format::Slot* slot = nullptr;

  // SYNC(tail): all were written before `tail` passed the segment.
  [[nodiscard]] Position first() const noexcept { return slot->first.load(relaxed); }
  [[nodiscard]] std::uint32_t count() const noexcept { return slot->count.load(relaxed); }
  [[nodiscard]] Position end() const noexcept { return first() + count(); }
  [[nodiscard]] std::uint32_t allocated() const noexcept { return slot->allocated.load(relaxed); }
  [[nodiscard]] Id last_id() const noexcept {
    return {slot->last_ms.load(relaxed), slot->last_seq.load(relaxed)};
  }
};

/// Visits, in no order, each segment below `limit` that stays live throughout the call, and perhaps
/// some that do not. `limit` is at most the tail's sequence.
template <class Visit>
void for_each_sealed(const Log& log, Sequence limit, Visit visit) {
  const std::span<format::Slot> table = slots(log);
  for (std::uint32_t index = 0; index < table.size(); ++index) {
    const std::uint64_t word = table[index].word.low.load(seq_cst);  // SYNC(segment)
    if (format::slot_state(word) != format::SlotState::live) continue;
    const Sequence sequence = format::SlotSequenceBits::get(word);
    // Such a segment could be found for ever and never pinned.
    if (word != format::slot_word(format::SlotState::live, sequence)) [[unlikely]] {
      log.fail_corrupt("a slot has stray bits");
    }
    if (sequence < limit) visit(Sealed{{sequence, index}, &table[index]});
  }
}

/// The oldest sealed segment for which `wanted` holds, or else the tail.
template <class Wanted>
SegmentRef oldest_segment(const Log& log, Wanted wanted) {
  SegmentRef best = tail_ref(log);
  for_each_sealed(log, best.sequence, [&](const Sealed& sealed) {
    if (sealed.ref.sequence < best.sequence && wanted(sealed)) best = sealed.ref;
  });
  return best;
}

/// The newest live segment below this sequence.
std::optional<SegmentRef> segment_before(const Log& log, Sequence sequence);

/// Makes every recycler that has already judged a segment judge it again. Call it after giving
/// entries a new reason to stay. SYNC(version): a recycler reads the slot's version, then the
/// reasons, then swaps that same version; this raises the version of each live slot.
void bump_slot_versions(Log& log);

/// The position after the newest entry, at some moment during the call.
inline Position tail_position(Log& log) {
  Pin pin(log);
  return find_tail(pin).position();
}

/// The log's last ID, at some moment during the call.
inline Id last_id(Log& log) {
  Pin pin(log);
  return find_tail(pin).end.id;
}

/// The memory of all slots, live or not. Only an estimate, so the loads are relaxed.
inline std::uint64_t allocated_bytes(const Log& log) {
  std::uint64_t bytes = 0;
  for (const format::Slot& slot : slots(log)) bytes += slot.allocated.load(relaxed);
  return bytes;
}

}  // namespace shmq::log
