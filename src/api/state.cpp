#include "api/state.hpp"

#include "durability/sync_policy.hpp"

namespace shmq::detail {

void StreamState::do_housekeeping() const noexcept {
  // Not for an inbox: reaping publishes events, and its subscriber decides when it can take those.
  if (!format::is_key(log->kind())) return;
  durability::sync_if_overdue(*log);
  if (store->keyspace.do_housekeeping(keys::Compaction::only_if_quick))
    log->check_again_in(std::chrono::milliseconds(2));
}

}  // namespace shmq::detail
