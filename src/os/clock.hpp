#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace shmq::os {

using Instant = std::chrono::steady_clock::time_point;

/// Tells the true wall-clock millisecond since the Unix epoch, to one thread at a time.
///
/// On x86-64 the cycle counter costs less than half of clock_gettime, and can prove that the
/// millisecond has not changed. No calibration is needed: every counter ticks at least once in 2
/// ns, so half the nanoseconds left is a safe number of ticks, and a few dozen real readings cover
/// a millisecond.
class WallClock {
 public:
  [[nodiscard, gnu::always_inline]] std::uint64_t ms() noexcept {
#if defined(__x86_64__)
    const std::uint64_t tick = __builtin_ia32_rdtsc();
    if (tick - read_at_ < good_for_) [[likely]]
      return ms_;
    read_at_ = tick;
#endif
    return read();
  }

 private:
  std::uint64_t read() noexcept;

  [[maybe_unused]] std::uint64_t read_at_ = 0;
  std::uint64_t good_for_ = 0;
  std::uint64_t ms_ = 0;
};

/// The same from the thread's own WallClock, for callers that keep none.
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

/// For timers on the wall clock, which may have stepped back.
constexpr std::uint64_t ms_apart(std::uint64_t one_ms, std::uint64_t other_ms) noexcept {
  return one_ms < other_ms ? other_ms - one_ms : one_ms - other_ms;
}

}  // namespace shmq::os
