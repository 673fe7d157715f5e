// A stream's capacity and policy, and the sizes that follow from them.
#pragma once

#include <algorithm>
#include <cstdint>

#include <shmq/options.hpp>

#include "log/log.hpp"

namespace shmq::log {

inline std::uint64_t capacity(const Log& log) {
  // SYNC(wake): a writer that waits for room must see a raise.
  const std::uint64_t bytes = format::SettingValue::get(log.header().capacity.load(seq_cst));
  if (bytes < limits::min_capacity || bytes > limits::max_capacity) [[unlikely]] {
    log.fail_corrupt("its capacity is impossible");
  }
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
/// Applies an opener's options by the rules in StreamOptions.
void adopt_options(Log& log, const StreamOptions& options);

/// The size of the segments of a stream that is filled to `capacity`.
std::uint32_t full_segment_bytes(std::uint64_t capacity) noexcept;

/// The size for a new segment whose first `need` bytes are spoken for, in a stream that keeps
/// `kept` bytes. Segments grow with the stream up to `ceiling`, so small streams stay small and
/// large ones have few segments; and they grow with the entries, so little is wasted at their ends.
std::uint32_t plan_segment_bytes(std::uint64_t capacity, std::uint32_t ceiling, std::uint64_t kept,
                                 std::uint32_t need) noexcept;

}  // namespace shmq::log
