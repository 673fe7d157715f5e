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

}  // namespace

std::uint64_t WallClock::read() noexcept {
  constexpr std::uint64_t ns_per_ms = 1'000'000;
  const auto ns = static_cast<std::uint64_t>(read_clock(CLOCK_REALTIME).count());
  good_for_ = (ns_per_ms - ns % ns_per_ms) / 2;
  return ms_ = ns / ns_per_ms;
}

std::uint64_t wall_ms() noexcept {
  static constinit thread_local WallClock clock;
  return clock.ms();
}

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
