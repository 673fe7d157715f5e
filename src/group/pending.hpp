// Listing pending entries and their consumers. It changes nothing.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include <shmq/group.hpp>

#include "group/ledger.hpp"

namespace shmq::group {

std::vector<PendingEntry> list_pending(const View& group, const PendingQuery& query);
PendingSummary summarise_pending(const View& group);
std::vector<ConsumerInfo> describe_consumers(const View& group);

/// Never negative, although the wall clock may have stepped back.
inline std::chrono::milliseconds time_since(std::uint64_t then_ms, std::uint64_t now_ms) noexcept {
  return std::chrono::milliseconds(now_ms - std::min(now_ms, then_ms));
}
/// The time since an entry's delivery, or the maximum if the entry is unowned.
inline auto idle_time(const DeliveryState& delivery, std::uint64_t now_ms) noexcept {
  return format::is_unowned(delivery.owner) ? std::chrono::milliseconds::max()
                                            : time_since(delivery.delivered_ms, now_ms);
}
PendingEntry describe_pending(Id id, const DeliveryState& delivery, std::string consumer,
                              std::uint64_t now_ms);

}  // namespace shmq::group
