// Retiring segments: the policy's decision of what may go. A retirement commits with one CAS of the
// slot's word from live to idle. Dying before it changes nothing; dying after it leaves an idle
// slot, which any writer may take. Segments retire in any order, so one entry that stays pending
// holds one segment and not the whole ring.
#pragma once

#include <optional>
#include <string>

#include "log/ring.hpp"
#include "log/stranded.hpp"

namespace shmq::log {

Usage measure(const Tail& tail);

/// Retires the segments that have no entry left and nothing pending, and measures the rest.
Usage retire_trimmed(const Tail& tail);

/// Retires what the policy allows until a segment of `bytes` fits after `tail`, and updates
/// `usage`. False if the stream is full, or if `tail` is no longer the tail.
bool make_room(const Tail& tail, std::uint32_t bytes, Usage& usage);

/// Retires one segment that is trimmed or consumed, and not marked as stranded. False if there is
/// none.
bool retire_unwanted(const Tail& tail);
/// The same for a file system that is full before the stream is, which is worth a look at all.
bool retire_for_space(const Tail& tail);
/// Once that is not enough: retires the oldest segment of a key whose policy is drop_oldest.
bool drop_oldest_for_space(const Tail& tail);

/// Retires the segments that have no entry left, pending or not. False if any has one.
bool retire_emptied(const Tail& tail);
/// For a deleted stream.
void retire_all(Log& log);

/// The message for Errc::full: who holds the room, and the ways out.
std::string explain_full(Log& log);

}  // namespace shmq::log
