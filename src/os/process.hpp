// Facts about this process, its threads, and its defence against fork().
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

#include "os/file.hpp"
#include "os/random.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

namespace detail {
[[gnu::visibility("hidden")]] extern std::atomic<std::uint32_t> forks;
}

/// Differs between a process and every child that it forks, so that the child can tell which of the
/// objects it inherited stand for the parent's locks. Never zero.
inline std::uint32_t incarnation() noexcept {
  return detail::forks.load(std::memory_order_relaxed);  // Written only with one thread alive.
}

/// Has every forked child close one descriptor, without ever holding up a fork() or a thread.
/// Construct it before the descriptor is opened, and destroy it after the descriptor is closed.
class CloseOnFork : boost::noncopyable {
 public:
  CloseOnFork() noexcept;
  ~CloseOnFork();

  /// False if another thread has been inside fork() since the construction. That child may have a
  /// copy which it will not close, so the caller must give up both the descriptor and this object.
  [[nodiscard]] bool cover(int descriptor, DescriptorTag tag);

 private:
  std::uint64_t forks_ended_;
  std::uint32_t incarnation_ = incarnation();
  std::atomic<std::uint64_t>* entry_ = nullptr;
};

/// Never zero, and never returned twice in this process, not even by another copy of the library.
std::uint64_t next_serial() noexcept;

std::uint32_t process_id() noexcept;

/// Starts a thread with every signal blocked, so that it takes none that was meant for the host.
/// The name, of at most 15 bytes, is what tools such as top show.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace shmq::os
