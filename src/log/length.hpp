// Counting entries. Nothing keeps a length: it follows from positions, live segments and bitmaps.
#pragma once

#include "log/segment_table.hpp"

namespace shmq::log {

/// How many of a pinned segment's entries from `from` up to `to` are not deleted. `to` is not past
/// the segment's end.
std::uint64_t count_in(const Segment& segment, Position from, Position to);

/// How many entries from `from` up to `to` are not deleted, in all live segments as far as `tail`.
std::uint64_t count_between(const Tail& tail, Position from, Position to);
inline std::uint64_t count_from(const Tail& tail, Position from) {
  return count_between(tail, from, tail.position());
}

/// How many entries the stream holds from this position up.
std::uint64_t length_from(Log& log, Position position);

/// The position behind the next `count` entries from `from`, or the stream's end.
Position position_after(Log& log, Position from, std::uint64_t count);

/// False only if the segment is sure to have an entry from `head` up. It takes no pin.
bool may_be_emptied(const Sealed& sealed, Position head);

}  // namespace shmq::log
