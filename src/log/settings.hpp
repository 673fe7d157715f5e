// A stream's capacity and policy.
#pragma once

#include <algorithm>
#include <cstdint>

#include <shmq/options.hpp>

#include "log/log.hpp"

namespace shmq::log {

inline std::uint64_t capacity(const Log& log) {
  // SYNC(wake): a writer that waits for room must see a raise.
  std::uint64_t bytes = 0;
  log.check(format::decode_capacity(log.header().capacity.load(seq_cst), bytes));
  return bytes;
}

Policy policy(const Log& log);

/// Half the capacity at most, because a segment is never retired before its successor exists.
inline std::uint64_t entry_limit(const Log& log) {
  return std::min<std::uint64_t>(limits::entry_bytes, capacity(log) / 2);
}

/// What each further entry of a batch counts for against that limit, on top of its bytes.
inline constexpr std::uint64_t entry_overhead = 48;

/// Throws Errc::invalid_argument.
void check_options(const StreamOptions& options);

/// Each commits with one store. Later openers' options no longer change that setting.
void set_capacity(Log& log, std::uint64_t bytes);
void set_policy(Log& log, Policy policy);

inline bool is_configured(const Log& log, format::Setting setting) noexcept {
  // SYNC(configured)
  return (log.header().configured.load(seq_cst) & static_cast<std::uint32_t>(setting)) != 0;
}
/// Applies an opener's options by the rules in StreamOptions. Returns whether any setting changed.
bool adopt_options(Log& log, const StreamOptions& options);

}  // namespace shmq::log
