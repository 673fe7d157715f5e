// Stranded segments: those that a few entries keep alive after their neighbours have been consumed,
// such as jobs that wait for a retry.
//
// Memory returns only a whole segment at a time. So once stranded segments take a sixteenth of the
// capacity, new segments are made small, and each further such entry holds little. When nothing
// else can retire, stranded segments may also exceed the capacity, by up to half of it, so that a
// backlog which was written in large segments cannot block the stream afterwards.
//
// A flag in the slot marks a stranded segment. It is only a hint, which writers check a few slots
// at a time and in full before they report that the stream is full. Dying leaves nothing to repair.
#pragma once

#include <cstdint>

#include "log/recycler.hpp"

namespace shmq::log {

/// The other slots are for segments that are pinned, claimed or spare.
inline constexpr std::uint32_t max_live_segments = format::max_slots - format::max_slots / 16;

inline bool is_marked_stranded(const format::Slot& slot) noexcept {
  return (slot.extent.load(relaxed) & format::slot_is_stranded) != 0;  // A hint.
}

/// For a slot that the caller has pinned or claimed. Returns whether that changed the flag.
bool mark_stranded(format::Slot& slot, bool is_stranded) noexcept;

/// Whether no more than `most` of the first `count` entries of a pinned segment keep it from being
/// recycled as consumed.
bool keeps_at_most(const Segment& segment, std::uint32_t count, std::uint32_t most);

/// For a writer that is about to open a segment: brings the flags of a few slots up to date.
void review_some_stranded(const Tail& tail, const Usage& usage);
/// The same for all slots. Returns whether any flag has changed.
bool review_all_stranded(const Tail& tail);

/// How far the live segments may exceed the capacity when none can retire.
inline std::uint64_t stranded_allowance(std::uint64_t capacity, const Usage& usage) noexcept {
  return std::min(usage.stranded_bytes, capacity / 2);
}

/// The largest size for a new segment of small entries.
std::uint32_t segment_ceiling(std::uint64_t capacity, const Usage& usage) noexcept;

}  // namespace shmq::log
