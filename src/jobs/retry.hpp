// Retrying an entry whose handler failed. The entry stays pending, unowned, until its delay is
// over.
#pragma once

#include <shmq/worker.hpp>

#include "group/ledger.hpp"
#include "log/walker.hpp"

namespace shmq::jobs {

/// Rounds up, and leaves room to add the result to the time of day.
inline std::uint64_t to_ms(Duration time) {
  const auto rounded = std::chrono::ceil<std::chrono::milliseconds>(std::min(time, forever / 2));
  return static_cast<std::uint64_t>(rounded.count());
}

/// When to retry an entry that fails now. The delay doubles with each delivery.
inline std::uint64_t retry_time(const WorkerOptions& options, std::uint32_t deliveries) {
  const std::uint64_t longest = to_ms(options.max_retry_delay);
  std::uint64_t delay = to_ms(options.retry_delay);
  if (delay == 0) return os::wall_ms();
  for (std::uint32_t failure = 1; failure < deliveries && delay < longest; ++failure) delay *= 2;
  return os::wall_ms() + 1 + std::min(delay, longest);  // The present millisecond is partly over.
}

/// Makes an entry unowned and due at `due_ms`. Returns false if `owner` does not own it. The CAS on
/// its cell commits. If the process then dies, the removal of its consumer notifies the workers.
inline bool schedule_retry(const group::View& group, format::Owner owner, Id id,
                           std::uint64_t due_ms) {
  log::Pin pin(group.log());
  log::Walker walker(pin);
  if (!walker.find(id)) return false;
  group::Ledger ledger(group, walker.segment(), group.cursor());
  for (;;) {
    const auto found = ledger.pending(walker.index() - 1);
    if (!found || found->delivery.owner != owner) return false;
    const format::DeliveryState waiting{format::DeliveryStatus::pending,
                                        group.unowned(format::Why::failed), found->delivery.epoch,
                                        due_ms, found->delivery.deliveries};
    if (ledger.replace(*found, waiting)) break;
  }
  group.block().releases.fetch_add(1, seq_cst);  // SYNC(release)
  return true;
}

}  // namespace shmq::jobs
