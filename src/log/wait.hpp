// The one waiting loop: poll for a while, then sleep, waking for a slow tick. The tick notices
// removed files, and covers a peer that died between its commit and its wake-up call.
#pragma once

#include <stop_token>

#include <shmq/options.hpp>

#include "format/segment.hpp"
#include "peers/sleeper.hpp"

namespace shmq::log {

/// Something to wait for.
class Awaited {
 public:
  /// Tries once. True ends the wait.
  virtual bool attempt() = 0;
  /// A link that the last attempt found empty and still has pinned, if polling it is enough.
  [[nodiscard]] virtual const format::Shared<format::Link>* watch() const noexcept {
    return nullptr;
  }
  /// Throws if the stream is gone. Returns when to call it again.
  virtual os::Instant tick() = 0;
  virtual void enlist(peers::Ticket ticket) = 0;
  /// Lets go of pins before a sleep.
  virtual void rest() noexcept {}
  /// Called last if enlist() was, to hand on a wake-up that this thread may have used up.
  virtual void pass_on() noexcept {}

 protected:
  Awaited() = default;
  Awaited(const Awaited&) = default;
  Awaited& operator=(const Awaited&) = default;
  ~Awaited() = default;
};

/// For use after a first attempt has failed. False if the time ran out or a stop was requested.
bool await(peers::Peer& peer, Awaited& awaited, Duration block, Duration spin,
           const std::stop_token& stop);

}  // namespace shmq::log
