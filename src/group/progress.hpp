// How far a group has come, in Redis's terms. All of it is only for show.
//
// The last ID delivered is the open grant's, or else the one noted in the group's block. So a read
// notes nothing unless it leaves the cursor without a grant.
#pragma once

#include "group/view.hpp"

namespace shmq::group {

Id last_delivered(const View& group);
std::uint64_t entries_read(const View& group);
std::uint64_t lag(const View& group);

void note_delivered(const View& group, format::Epoch epoch, Id id) noexcept;
/// Before replacing this cursor by one with no grant.
void save_last_id(const View& group, format::Pair cursor);
/// The same, and upholds G1.
void close_last_delivery(const View& group, const Cursor& cursor);
/// Before a sealed segment retires.
void save_last_id_in(const View& group, const log::Segment& segment);

}  // namespace shmq::group
