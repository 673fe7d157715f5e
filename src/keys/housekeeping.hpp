// There is no daemon, so every process that uses a store removes its expired keys, a batch at a
// time, and now and then takes a step of a compaction that the writers have left unfinished.
#pragma once

#include "keys/keyspace.hpp"

namespace shmq::keys {

/// Thread-safe. Its own words only steer timing, so their accesses are relaxed.
class Housekeeper : boost::noncopyable {
 public:
  explicit Housekeeper(Keyspace& keyspace) noexcept : keyspace_(keyspace) {}

  /// May be true although the key has since been deleted, or its deadline put off.
  [[nodiscard]] bool has_expired_keys() const noexcept {
    const DeadlineMs next = keyspace_.strings.next_deadline();
    return next != 0 && is_past(next, os::wall_ms());
  }
  /// When has_expired_keys() may become true. A sleeper asks after Strings::enlist().
  [[nodiscard]] os::Instant next_expiry() const noexcept {
    const DeadlineMs next = keyspace_.strings.next_deadline();
    return next == 0 ? os::Instant::max() : os::instant_after(next);
  }

  /// Does a little of whatever is due, and says whether more is left.
  [[gnu::always_inline]] bool run() noexcept {
    const std::uint64_t now_ms = os::wall_ms();
    if (keyspace_.peer.is_durable()) sync_if_overdue(keyspace_.strings);
    if (is_upkeep_due(now_ms)) [[unlikely]]
      do_upkeep(now_ms);
    return (is_past(keyspace_.strings.next_deadline(), now_ms) && reap(now_ms) == Backlog::more) ||
           is_compacting_.load(relaxed);
  }
  /// Reaps until no key is left to reap, or a subscriber needs time. However many that is, it takes
  /// only a few steps of compaction.
  void reap_all() noexcept;
  /// Reaps a batch, and returns when to try again.
  [[nodiscard]] os::Instant reap_and_reschedule() noexcept;

 private:
  static constexpr unsigned steps_per_batch = 4;

  enum class Backlog : std::uint8_t { none, more, stuck };

  [[nodiscard]] bool is_upkeep_due(std::uint64_t now_ms) const noexcept {
    constexpr std::uint64_t second = 1000;
    return now_ms - upkeep_ms_.load(relaxed) >= (is_compacting_.load(relaxed) ? 1 : second);
  }
  void do_upkeep(std::uint64_t now_ms) noexcept;
  void compact(unsigned steps) noexcept;
  Backlog reap_batch(std::uint64_t now_ms);
  /// A batch, and then up to so many steps of compaction.
  Backlog reap(std::uint64_t now_ms, unsigned steps = steps_per_batch) noexcept;

  Keyspace& keyspace_;
  std::atomic<std::uint64_t> upkeep_ms_{0};
  std::atomic<std::uint64_t> stuck_ms_{0};
  std::atomic<bool> is_compacting_{false};
};

}  // namespace shmq::keys
