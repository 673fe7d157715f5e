// The one waiting loop: poll for a while, then sleep, waking for a slow tick. The tick notices
// removed files, and covers a peer that died between its commit and its wake-up call.
#pragma once

#include <algorithm>
#include <stop_token>

#include <shmq/options.hpp>

#include "os/clock.hpp"
#include "peers/sleeper.hpp"

namespace shmq::peers {

/// Polling goes in stretches of a microsecond or two, between looks at the clock.
inline constexpr int beats_per_stretch = 64;

/// Something to wait for.
class Awaited {
 public:
  /// Tries once. True ends the wait.
  virtual bool attempt() = 0;
  /// Polls for one stretch.
  virtual bool keep_trying();
  /// Throws if the stream is gone. Returns when to call it again.
  virtual os::Instant tick() = 0;
  virtual void enlist(Ticket ticket) = 0;
  /// Lets go of pins before a sleep.
  virtual void rest() noexcept {}
  /// Called last if enlist() was, to hand on a wake-up that this thread may have used up.
  virtual void pass_on() noexcept {}

 protected:
  ~Awaited() = default;
};

/// Keeps a reader a little behind a writer that is adding as fast as it can. Each look at the end
/// of the stream takes a cache line from under the writer, so a reader that looks after every entry
/// slows both severalfold. One that finds entries coming faster than it reads them therefore leaves
/// a short gap before it looks again. Entries that come singly are never delayed.
class Pacer {
 public:
  /// After a read that has found several entries, and may or may not have reached the stream's end.
  void found(std::size_t entries, bool has_caught_up) noexcept;
  /// Before a read that is allowed to spin.
  void keep_distance() noexcept {
    if (not_before_ != os::Instant()) [[unlikely]]
      wait();
  }

 private:
  void wait() noexcept;

  os::Instant not_before_;
  std::size_t run_ = 0;  // The entries found since it last caught up.
};

/// For use after a first attempt has failed. False if the time ran out or a stop was requested.
bool await(Peer& peer, Awaited& awaited, Duration block, Duration spin,
           const std::stop_token& stop);

}  // namespace shmq::peers
