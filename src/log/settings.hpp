// Reading a log's capacity and policy. catalog/settings.hpp changes them.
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

inline Policy policy(const Log& log) {
  Policy value{};
  log.check(format::decode_policy(log.header().policy.load(seq_cst), value));  // SYNC(version)
  return value;
}

/// Half the capacity at most, because a segment is never retired before its successor exists.
inline std::uint64_t entry_limit(const Log& log) {
  return std::min<std::uint64_t>(limits::entry_bytes, capacity(log) / 2);
}

/// What each further entry of a batch counts for against entry_limit(), on top of its bytes.
inline constexpr std::uint64_t entry_overhead = 48;

}  // namespace shmq::log
