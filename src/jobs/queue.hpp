// What a Dispatcher needs of the public handles, which lie in a higher layer.
#pragma once

#include <functional>
#include <vector>

#include "jobs/move.hpp"

namespace shmq::jobs {

/// One worker's access to one group.
class Queue {
 public:
  using Fill = std::function<void(log::Pin&, std::vector<Entry>&)>;

  /// read() and ack() act as those of Consumer do.
  virtual Batch read(const ReadOptions& options) = 0;
  virtual bool ack(Id id) = 0;
  /// Returns what `fill` has appended under the pin.
  virtual Batch collect(const Fill& fill) = 0;

  /// Moves a pending entry to the dead-letter stream, as move_dead_letter() does. `shown` is the
  /// entry as it was at first.
  virtual bool dead_letter(Location location, const Entry& shown, std::string_view error) = 0;
  /// Each move to the dead-letter stream that is under way either has arrived when this returns, or
  /// looks again whether its entry is pending.
  virtual void stop_dead_letter_moves() = 0;
  /// Removes the entry's dead letter, if one has been added since that millisecond.
  virtual bool drop_dead_letter(Id shown, std::uint64_t since_ms) = 0;

  /// Returns how many subscribers have got it.
  virtual std::size_t publish(std::string_view channel, std::string_view payload) = 0;

 protected:
  ~Queue() = default;
};

}  // namespace shmq::jobs
