// How far a group has come, in Redis's terms. Delivery depends on none of it.
//
// The last ID delivered ends the last delivery, or else is saved in the group's block. So a read
// saves no ID unless it leaves the cursor without a last delivery.
#pragma once

#include "group/view.hpp"

namespace shmq::group {

Id last_delivered(const View& group);
std::uint64_t entries_read(const View& group);
/// What turns a position of this epoch's cursor into a count of entries read.
std::uint64_t read_offset(const View& group, format::Epoch epoch) noexcept;
/// As GroupInfo::is_fresh.
bool is_fresh(const View& group);
std::uint64_t lag(const View& group);

void note_delivered(const View& group, format::Epoch epoch, Id id) noexcept;
/// Saves the last ID delivered. Call it before replacing `cursor` by one with no last delivery.
void save_last_id(const View& group, format::Pair cursor);
/// Stamps the states of the last delivery, which upholds G1, and then calls save_last_id().
void close_last_delivery(const View& group, const Cursor& cursor);

}  // namespace shmq::group
