#include "os/clock.hpp"

#include <sched.h>

#include <algorithm>

namespace shmq::os {
namespace {

using std::chrono::nanoseconds;

nanoseconds read_clock(clockid_t clock) noexcept {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

constexpr std::uint64_t ns_per_ms = 1'000'000;

std::uint64_t wall_ns() noexcept {
  return static_cast<std::uint64_t>(read_clock(CLOCK_REALTIME).count());
}

}  // namespace

#if defined(__x86_64__)
// The cycle counter costs less than half of clock_gettime, and can prove that the millisecond has
// not changed. No calibration is needed: every counter ticks at least once in 2 ns, so half the
// nanoseconds left is a safe number of ticks, and a few dozen real readings cover a millisecond.
std::uint64_t wall_ms() noexcept {
  struct Reading {
    std::uint64_t tick;
    std::uint64_t good_for;
    std::uint64_t ms;

    [[gnu::noinline]] std::uint64_t renew(std::uint64_t at) noexcept {
      const std::uint64_t ns = wall_ns();
      *this = {at, (ns_per_ms - ns % ns_per_ms) / 2, ns / ns_per_ms};
      return ms;
    }
  };
  static constinit thread_local Reading last{};

  const std::uint64_t tick = __builtin_ia32_rdtsc();
  return tick - last.tick < last.good_for ? last.ms : last.renew(tick);
}
#else
std::uint64_t wall_ms() noexcept { return wall_ns() / ns_per_ms; }
#endif

Instant now() noexcept { return Instant(read_clock(CLOCK_MONOTONIC)); }

Instant instant_after(std::uint64_t ms) noexcept {
  constexpr std::uint64_t hour = 3'600'000;
  const std::uint64_t wall = wall_ms();
  return now() + std::chrono::milliseconds(wall > ms ? 0 : std::min(ms - wall, hour) + 1);
}

Instant coarse_now() noexcept { return Instant(read_clock(CLOCK_MONOTONIC_COARSE)); }

void yield() noexcept { ::sched_yield(); }

void sleep_for(std::chrono::microseconds duration) noexcept {
  const timespec time = to_timespec(duration);
  ::nanosleep(&time, nullptr);
}

}  // namespace shmq::os
