// Listing pending entries, reading one's own again, and claiming others'. The last two commit entry
// by entry, each with the CAS on its cell; dying part-way leaves every entry pending with one
// owner.
#pragma once

#include <chrono>
#include <span>
#include <vector>

#include <shmq/group.hpp>

#include "group/membership.hpp"

namespace shmq::group {

std::vector<PendingEntry> list_pending(const View& group, const PendingQuery& query);
PendingSummary summarise_pending(const View& group);

// These two append to `entries`, which `pin` then covers.
void redeliver(const View& group, Member& member, Id after, std::size_t count, log::Pin& pin,
               std::vector<Entry>& entries);
void claim(const View& group, Member& member, std::span<const Id> ids,
           std::chrono::milliseconds min_idle, log::Pin& pin, std::vector<Entry>& entries);

}  // namespace shmq::group
