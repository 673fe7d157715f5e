#pragma once

#include <shmq/export.hpp>
#include <shmq/options.hpp>

namespace shmq {

/// Lets a thread do something of its own while it waits, as an interpreter must look at its
/// signals. From its construction to its destruction, it is this thread's hook. Hooks nest, and the
/// newest counts. It covers every wait that a `block` or a `timeout` allows, an idle Worker,
/// and a wait for a file lock that another process holds. It does not cover a wait for the disk.
class SHMQ_API WaitHook {
 public:
  WaitHook(const WaitHook&) = delete;
  WaitHook& operator=(const WaitHook&) = delete;

  /// Called when a wait begins, and again within the time that it returns, or earlier. If that is
  /// negative, the waiting call takes nothing and throws std::errc::interrupted. It may use other
  /// handles than the one that waits.
  virtual Duration while_waiting() noexcept = 0;

 protected:
  WaitHook() noexcept;
  ~WaitHook();

 private:
  WaitHook* outer_;
};

}  // namespace shmq
