#include "os/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <random>

namespace shmq::os {

constinit std::atomic<std::uint32_t> detail::forks{1};

namespace {

constinit std::mutex fork_mutex;

// Runs at load time: a registration on first use could race with a fork in another thread.
[[gnu::constructor(101)]] void watch_for_fork() {
  ::pthread_atfork([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); },
                   [] {
                     detail::forks.fetch_add(1, std::memory_order_relaxed);
                     fork_mutex.unlock();
                   });
}

}  // namespace

std::unique_lock<std::mutex> exclude_fork() { return std::unique_lock(fork_mutex); }

std::uint32_t process_id() noexcept { return static_cast<std::uint32_t>(::getpid()); }

std::uint64_t random_word() {
  std::random_device source("/dev/urandom");
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace shmq::os
