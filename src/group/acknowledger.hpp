// Acknowledging. Each entry commits by itself, with the CAS on its cell. Dying after it can leave a
// writer that waits for room to its tick.
#pragma once

#include <cstddef>
#include <span>

#include "group/membership.hpp"

namespace shmq::group {

// Each returns how many entries were pending.
/// A worker acknowledges only what is its own.
bool acknowledge(const View& group, Member& member, Id id);
/// The entries are those of a live batch.
std::size_t acknowledge(const View& group, Member& member, std::span<const Entry> entries);
std::size_t acknowledge(const View& group, std::span<const Id> ids);

/// For one who has settled a cell of this segment in another way: tells writers of the room.
void after_ack(const View& group, const log::Segment& segment, std::uint32_t index) noexcept;

}  // namespace shmq::group
