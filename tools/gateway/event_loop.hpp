// What the gateway's logic needs from sockets and timers, which only server.cpp and connection.cpp
// know.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace shmq::gateway {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;

class EventLoop {
 public:
  /// From now on, calls `on_readable` whenever the descriptor is. The caller still owns it.
  virtual void watch(int descriptor, std::function<void()> on_readable) = 0;
  /// Calls this once whatever is ready now has run.
  virtual void soon(std::function<void()> work) = 0;
  /// Has Hub::on_alarm() called by this time.
  virtual void set_alarm(Instant time) = 0;

 protected:
  ~EventLoop() = default;
};

/// One client's socket.
class Link {
 public:
  /// Soon, but not within this call: runs the client, sends its output, and closes it if it is
  /// done.
  virtual void schedule() = 0;
  /// Keeps the socket and its client alive.
  [[nodiscard]] virtual std::shared_ptr<void> owner() = 0;
  [[nodiscard]] virtual bool is_tcp() const noexcept = 0;
  /// Asks the kernel, which may know sooner than the event loop.
  [[nodiscard]] virtual bool has_hung_up() = 0;

 protected:
  ~Link() = default;
};

}  // namespace shmq::gateway
