// How a process learns which pending entries have changed since it last read them.
//
// Positions are divided into chunks. Each chunk has a mark, which distant chunks share, and one
// more mark stands for the whole group. A reader watches the group's mark, then the chunk's, and
// then reads the delivery states. A change to a pending state takes three steps:
//  1. The state is set to "changing", which is still pending.
//  2. The chunk's mark and then the group's get a new version, if they are watched.
//  3. The state is swapped: the commit.
// If the reader reads the state before step 1, step 2 changes the marks that it is watching. If it
// reads it between steps 1 and 3, it sees "changing" and will read it again next time. So a process
// that dies or pauses at any step hides nothing. Step 2 is repeated after the commit, since during
// a pause the state may have been put back, and then made "changing" again by a peer that has died.
// SYNC(change): all these accesses are sequentially consistent.
#pragma once

#include "group/view.hpp"

namespace shmq::group {

constexpr Position chunk_start(Position position) noexcept {
  return position - position % format::positions_per_chunk;
}

inline format::ChangeMark& mark_of(const View& group, Position position) noexcept {
  return group.block()
      .changes.of_chunk[position / format::positions_per_chunk % format::chunk_marks];
}

/// Returns the value that the mark keeps until its next change.
inline std::uint32_t watch(format::ChangeMark& mark) noexcept {
  const std::uint32_t seen = mark.load(seq_cst);  // SYNC(change)
  if ((seen & format::mark_is_watched) != 0) return seen;
  return mark.fetch_or(format::mark_is_watched, seq_cst) | format::mark_is_watched;
}

/// Step 2 above: gives each watched mark a new version. It only reads the unwatched ones.
inline void note_change(const View& group, Position position) noexcept {
  const auto advance = [](format::ChangeMark& mark) {
    const std::uint32_t seen = mark.load(seq_cst);  // SYNC(change)
    // If the CAS fails, another peer has made the new version.
    if ((seen & format::mark_is_watched) != 0) [[unlikely]]
      mark.replace(seen, seen + 1, seq_cst);
  };
  advance(mark_of(group, position));
  advance(group.block().changes.any);
}

}  // namespace shmq::group
