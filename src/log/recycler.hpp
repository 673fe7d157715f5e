// Retiring segments: the policy's decision of what may go. A retirement commits with one CAS of the
// slot's word from live to idle. Dying before it changes nothing; dying after it leaves an idle
// slot, which any writer may take. Segments retire in any order, so one entry that stays pending
// holds one segment and not the whole ring.
#pragma once

#include <string>

#include "log/segment_table.hpp"
#include "log/stranded.hpp"

namespace shmq::log {

Usage measure(const Tail& tail);

/// Retires the segments that have no entry left and nothing pending, and measures the rest.
Usage retire_trimmed(const Tail& tail);

/// Retires what the policy allows until a segment of `bytes` fits after `tail`, and updates
/// `usage`. False if the stream is full, or if `tail` is no longer the tail.
bool make_room(const Tail& tail, std::uint32_t bytes, Usage& usage);

/// Retires one trimmed or consumed segment that is not marked as stranded. False if there is none.
bool retire_unwanted(const Tail& tail);
/// For a full file system: like retire_unwanted(), but also reviews the stranded segments.
bool retire_for_space(const Tail& tail);
/// For when retire_for_space() has failed: retires the oldest segment of a drop_oldest key.
bool drop_oldest_for_space(const Tail& tail);

/// Retires the segments that have no entry left, pending or not. False if any has one.
bool retire_emptied(const Tail& tail);
/// Retires every sealed segment of a deleted log.
void retire_all(Log& log);

/// The message for Errc::full: who holds the room, and the ways out.
std::string explain_full(Log& log);

}  // namespace shmq::log
