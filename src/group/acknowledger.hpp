// Acknowledging. Each entry commits by itself, with the CAS on its delivery state. If the process
// then dies, a writer that waits for room finds it at its next tick.
#pragma once

#include <cstddef>
#include <span>

#include "group/membership.hpp"

namespace shmq::group {

/// Returns whether the entry was pending. A worker acknowledges only the entries that it owns.
bool acknowledge(const View& group, Member& member, Id id);
/// Returns how many of the entries were pending. They must be those of a live batch.
std::size_t acknowledge(const View& group, Member& member, std::span<const Entry> entries);
std::size_t acknowledge(const View& group, std::span<const Id> ids);

/// Call this after acknowledging through a Ledger. It wakes writers if that has made room.
void after_ack(const View& group, const log::Segment& segment, std::uint32_t index) noexcept;

}  // namespace shmq::group
