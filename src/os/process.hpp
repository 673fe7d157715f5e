// Facts about this process, and its defence against fork().
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace shmq::os {

namespace detail {
extern std::atomic<std::uint32_t> forks;
}

/// Differs between a process and every child that it forks, so that the child can tell which of the
/// objects it inherited stand for the parent's locks.
inline std::uint32_t incarnation() noexcept {
  return detail::forks.load(std::memory_order_relaxed);  // Written only with one thread alive.
}

/// Holds off fork() and the other threads of this process, for a few system calls at most. Never
/// touch shared memory under it.
[[nodiscard]] std::unique_lock<std::mutex> exclude_fork();

std::uint32_t process_id() noexcept;

std::uint64_t random_word();

}  // namespace shmq::os
