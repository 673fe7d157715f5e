#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace shmq::os {

using Instant = std::chrono::steady_clock::time_point;

/// The true wall-clock millisecond since the Unix epoch.
std::uint64_t wall_ms() noexcept;

/// The monotonic clock, which all waits use.
Instant now() noexcept;

/// When the wall clock will have passed this millisecond, unless it is set. An hour on at most.
Instant instant_after(std::uint64_t ms) noexcept;

/// The monotonic clock, several times cheaper and up to `coarse_lag` behind.
Instant coarse_now() noexcept;
inline constexpr std::chrono::milliseconds coarse_lag{20};

inline timespec to_timespec(std::chrono::nanoseconds time) noexcept {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  return {whole.count(), (time - whole).count()};
}

/// May return early.
void sleep_for(std::chrono::microseconds duration) noexcept;

/// Lets any other thread that can run have the processor.
void yield() noexcept;

/// Pauses the processor for one step of a polling loop.
inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace shmq::os
