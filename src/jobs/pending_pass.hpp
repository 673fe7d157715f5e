// A worker's passes over its group's pending list. A pass claims, one at a time, the entries that
// are unowned and due, past their lease, or left under the worker's own name. It reads only the
// spans that its index says may hold such an entry, and it works out when the next pass is due.
#pragma once

#include <shmq/worker.hpp>

#include "group/claims.hpp"
#include "group/pending_index.hpp"
#include "jobs/backoff.hpp"
#include "jobs/pending_entry.hpp"

namespace shmq::jobs {

/// A pending entry that a pass has claimed, or has found to be trimmed or removed.
struct ClaimedEntry {
  Id id;
  Location location;
  format::DeliveryState before;  ///< Its owner and its number of deliveries before the claim.
};

class PendingPass {
 public:
  PendingPass(const group::View& group, group::Member& member, const WorkerOptions& options)
      : group_(group),
        member_(member),
        options_(options),
        max_deliveries_(options.max_deliveries),
        lease_ms_(to_ms(options.lease)),
        max_delay_ms_(to_ms(options.max_retry_delay)) {}

  /// How long until claim_next() should be called. Zero while a pass is under way.
  [[nodiscard]] std::chrono::milliseconds time_left(std::uint64_t now_ms) const noexcept;
  /// Claims an entry and, unless it is gone, appends it to `entries` under `pin`. Returns nothing
  /// at the end of a pass. Claiming an entry that has had max_deliveries adds no delivery.
  std::optional<ClaimedEntry> claim_next(log::Pin& pin, std::vector<Entry>& entries);
  /// Call this when the dead-letter stream refuses the entry that was just claimed. Passes then
  /// skip all entries that have had max_deliveries, and try this one again in a second. If the
  /// refusal concerns `only_this_one`, they soon try the next such entry instead.
  void postpone_dead_letters(bool only_this_one);

 private:
  void begin(std::uint64_t now_ms);
  void finish(std::uint64_t now_ms);
  std::optional<ClaimedEntry> search(group::PendingScan& scan, std::uint64_t now_ms,
                                     std::vector<Entry>& entries);
  bool may_have_work(const group::PendingSpan& span, std::uint64_t now_ms) noexcept;
  std::optional<format::DeliveryState> decide(const format::DeliveryState& delivery,
                                              Position position, std::uint64_t now_ms);
  bool backs_off_after_crash(group::PendingScan& scan, const group::Pending& found,
                             std::uint64_t now_ms);
  /// Whether `due_ms` has come. If not, the next pass is scheduled for that time at the latest.
  bool check_due(std::uint64_t due_ms, std::uint64_t now_ms) noexcept {
    if (due_ms > now_ms) earliest_ms_ = std::min(earliest_ms_, due_ms);
    return due_ms <= now_ms;
  }
  /// After a failure, a longer wait than any that workers ask for means that the clock has stepped
  /// back. It reads the clock again, since this worker may have been paused since `now_ms`.
  [[nodiscard]] bool is_implausible(std::uint64_t due_ms, std::uint64_t now_ms) const noexcept {
    return due_ms > now_ms + max_delay_ms_ + 1 && due_ms > os::wall_ms() + max_delay_ms_ + 1;
  }
  [[nodiscard]] std::uint64_t lease_end(std::uint64_t delivered_ms) const noexcept {
    return delivered_ms + lease_ms_ + 1;  // The delivery time was rounded down.
  }
  [[nodiscard]] bool is_postponed(std::uint32_t deliveries, Position position,
                                  std::uint64_t now_ms) const noexcept {
    return deliveries >= max_deliveries_ &&
           (now_ms < dead_letters_due_ms_ || position < dead_letters_from_);
  }

  const group::View& group_;
  group::Member& member_;
  const WorkerOptions& options_;
  std::uint32_t max_deliveries_;
  std::uint64_t lease_ms_;
  std::uint64_t max_delay_ms_;
  group::PendingIndex index_;  // Not the thread's index, which a handler may refresh during a pass.
  std::optional<Position> resume_;  // Empty between passes.
  std::uint64_t releases_seen_ = 0;
  std::uint64_t scanned_ = 0;  // How many entries the latest pass has examined.
  std::uint64_t began_ms_ = 0;
  std::uint64_t ended_ms_ = 0;
  std::uint64_t earliest_ms_ = 0;          // When the first skipped entry becomes due.
  std::uint64_t dead_letters_due_ms_ = 0;  // No dead letter is tried before this time.
  Position dead_letters_from_ = 0;         // Dead letters below this position were too large.
};

}  // namespace shmq::jobs
