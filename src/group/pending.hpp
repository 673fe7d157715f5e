// Listing pending entries and their consumers. It changes nothing.
#pragma once

#include <chrono>
#include <vector>

#include <shmq/group.hpp>

#include "group/ledger.hpp"

namespace shmq::group {

std::vector<PendingEntry> list_pending(const View& group, const PendingQuery& query);
PendingSummary summarise_pending(const View& group);

std::vector<ConsumerInfo> describe_consumers(const View& group);

/// Never negative, although the wall clock may have stepped back.
std::chrono::milliseconds time_since(std::uint64_t then_ms, std::uint64_t now_ms) noexcept;
/// The time since its delivery. Endless if it is nobody's.
std::chrono::milliseconds idle_time(const DeliveryState& delivery, std::uint64_t now_ms) noexcept;
PendingEntry describe_pending(Id id, const DeliveryState& delivery, std::string consumer,
                              std::uint64_t now_ms);

}  // namespace shmq::group
