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

#include "format/sizing.hpp"
#include "log/segment_table.hpp"

namespace shmq::log {

inline bool is_marked_stranded(const format::Slot& slot) noexcept {
  return (slot.extent.load(relaxed) & format::slot_is_stranded) != 0;  // A hint.
}

using format::Usage;

/// For a slot that the caller has pinned or acquired. Returns whether that changed the flag.
bool mark_stranded(format::Slot& slot, bool is_stranded) noexcept;

/// Whether no more than `most` of the first `count` entries of a pinned segment keep it from being
/// recycled as consumed.
bool keeps_at_most(const Segment& segment, std::uint32_t count, std::uint32_t most);

/// For a writer that is about to open a segment: brings the flags of a few slots up to date.
void review_some_stranded(const Tail& tail, const Usage& usage);
/// Brings the flags of all slots up to date. Returns whether any has changed.
bool review_all_stranded(const Tail& tail);

}  // namespace shmq::log
