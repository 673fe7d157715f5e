// A subscriber's own side: its slot, and what it does for its inbox besides reading it.
#pragma once

#include <cstdint>

#include "log/recycler.hpp"
#include "log/trim.hpp"
#include "pubsub/registry.hpp"
#include "reading/reading.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::pubsub {

/// Holds a slot, and on destruction closes it with whatever files it has by then.
class Membership : boost::noncopyable {
 public:
  explicit Membership(Registry& registry) : registry_(registry), occupant_(registry.join()) {}
  ~Membership() {
    if (is_ours()) registry_.close(occupant_);
  }

  [[nodiscard]] Registry& registry() const noexcept { return registry_; }
  [[nodiscard]] SubscriberRef ref() const noexcept { return occupant_.ref; }
  /// False for the copy that a forked child inherits.
  [[nodiscard]] bool is_ours() const noexcept { return registry_.peer().is(occupant_.owner); }

  /// Says that it is still reading the events of expiry: see backlog.hpp.
  void await_expiry() const noexcept {
    registry_.slot(ref()).awaits_expiry_ms.store(os::wall_ms(), relaxed);  // Only a hint.
  }

  /// How many messages publishers could not put in the inbox since the last take_misses().
  [[nodiscard]] std::uint64_t misses() const noexcept {
    // SYNC(miss), SYNC(wake)
    return format::MissCount::get(registry_.slot(ref()).misses.load(seq_cst) - reported_);
  }
  std::uint64_t take_misses() noexcept {
    const std::uint64_t news = misses();
    reported_ += news;
    return news;
  }

 private:
  Registry& registry_;
  Occupant occupant_;
  std::uint64_t reported_ = 0;
};

/// Trims what has been received, so that a subscriber that keeps up goes round a few small segments
/// and does not grow to its capacity.
class InboxTrimmer {
 public:
  /// Call it after a read that ended at `place`.
  void passed(Log& inbox, const log::Place& place) {
    if (place.segment.ref().sequence == sequence_) [[likely]]
      return;
    log::raise_head(inbox, place.position);
    sequence_ = place.segment.ref().sequence;
    has_trimmed_ = true;
  }
  /// Call it before a sleep. Publishers free trimmed segments as they go; this is for when they
  /// have stopped, and left a backlog's worth.
  void rest(Log& inbox) noexcept {
    if (!std::exchange(has_trimmed_, false)) return;
    inbox.peer().do_housekeeping([&] {
      log::Pin pin(inbox);
      const log::Tail tail = log::find_tail(pin);
      if (log::measure(tail).live_bytes - tail.segment.allocated() > worth_freeing_bytes)
        log::free_emptied(inbox);
    });
  }

 private:
  static constexpr std::uint64_t worth_freeing_bytes = std::uint64_t{256} << 10;

  Sequence sequence_ = 1;
  bool has_trimmed_ = false;
};

}  // namespace shmq::pubsub
