#include "os/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace shmq::os {

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                Instant deadline) noexcept {
  const timespec absolute = to_timespec(deadline.time_since_epoch());
  ::syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, expected, &absolute, nullptr,
            FUTEX_BITSET_MATCH_ANY);
}

bool futex_wake(const std::atomic<std::uint32_t>& word) noexcept {
  return ::syscall(SYS_futex, &word, FUTEX_WAKE, 1, nullptr, nullptr, 0) > 0;
}

void futex_wake_all(const std::atomic<std::uint32_t>& word) noexcept {
  ::syscall(SYS_futex, &word, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

}  // namespace shmq::os
