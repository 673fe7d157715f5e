// Futexes shared between processes. std::atomic::wait is private to one.
#pragma once

#include <atomic>
#include <cstdint>

#include "os/clock.hpp"

namespace shmq::os {

/// Sleeps while `word` holds `expected`, until woken or `deadline`. May return early.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                Instant deadline) noexcept;

/// Whether a thread was asleep on `word`. One that is stopped or dead is not.
bool futex_wake(const std::atomic<std::uint32_t>& word) noexcept;

void futex_wake_all(const std::atomic<std::uint32_t>& word) noexcept;

}  // namespace shmq::os
