// Changing what a user can set on a log: its capacity, its policy, its last ID, and prefaulting.
#pragma once

#include <shmq/stream.hpp>

#include "log/log.hpp"

namespace shmq::catalog {

/// The header's word for a policy that a user has chosen.
constexpr std::uint64_t chosen_policy(Policy policy) noexcept {
  return format::setting_chosen | static_cast<std::uint8_t>(policy);
}

/// Throws Errc::invalid_argument.
void check_options(const StreamOptions& options);
/// Applies an opener's options by the rules in StreamOptions. Returns whether any setting changed.
bool adopt_options(Log& log, const StreamOptions& options);

// Each setter commits with one store. Later openers' options no longer change that setting.
void set_capacity(Log& log, std::uint64_t bytes);
void set_policy(Log& log, Policy policy);

/// Makes `id` the stream's last ID, by a seal into an empty segment with that base. Searching by ID
/// needs the records of live segments to be in order. So to go below a trimmed or deleted record,
/// it first retires them all; dying in that is harmless. The counters are stored afterwards.
void set_last_id(Log& log, Id id, const StreamCounters& counters);

/// Preallocates segments and delivery tables for a capacity's worth of entries of about this size,
/// and maps all of the log's pages. It holds one slot at a time, so writers go on meanwhile.
void prefault(Log& log, std::size_t entry_bytes);

}  // namespace shmq::catalog
