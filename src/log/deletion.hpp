// Deleting one entry. The commit is setting its bit in the segment's bitmap; the record stays where
// it is until the segment retires.
//
// So that a length need not read every bitmap, the slot counts the bits. The deleter marks that
// count as unsure before the commit, and corrects it after. Dying in between leaves it unsure, and
// that segment's bitmap is then read each time.
#pragma once

#include "log/segment.hpp"

namespace shmq::log {

// Every function here takes a segment that the caller has pinned, unless it says otherwise.

inline std::uint32_t bitmap_bits(const Segment& segment) { return segment.allocated() / 32; }

/// For a committed record. False if it was deleted already. The caller announces any room.
bool delete_entry(const Segment& segment, std::uint32_t index);

/// Whether the entry is neither trimmed nor deleted.
inline bool is_present(const Segment& segment, std::uint32_t index) noexcept {
  return segment.first() + index >= segment.log().header().head.load(seq_cst) &&  // SYNC(head)
         !segment.is_deleted(index);
}

/// How many entries are deleted among the indexes from `from` up to `to`.
std::uint32_t count_deleted(const Segment& segment, std::uint32_t from, std::uint32_t to);
/// The first index from this one up that is not deleted, which may be the segment's end.
std::uint32_t skip_deleted(const Segment& segment, std::uint32_t index);
/// The lowest index from which all up to this one are deleted.
std::uint32_t skip_deleted_back(const Segment& segment, std::uint32_t index);

/// Clears the bitmap of a segment that the caller has acquired.
void blank_bitmap(const Segment& segment) noexcept;

}  // namespace shmq::log
