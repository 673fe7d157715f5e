#include "group/pending.hpp"

#include <map>

#include "group/consumer_table.hpp"
#include "group/pending_index.hpp"

namespace shmq::group {
namespace {

using std::chrono::milliseconds;

Time time_of(std::uint64_t ms) { return Time(milliseconds(ms)); }

using Names = std::map<Owner, std::string>;

// The next pending entry, with its owner's name put in `names`.
std::optional<Pending> next_named(const View& group, FilteredScan& scan, Names& names) {
  while (auto found = scan.next_admitted()) {
    while (found) {
      if (names.contains(found->delivery.owner) || format::is_unowned(found->delivery.owner))
        return found;
      if (auto name = consumer_name(group, found->delivery.owner)) {
        names.emplace(found->delivery.owner, std::move(*name));
      } else {
        // The owner has just been deleted, but the entry may have been claimed from it first.
        found = scan.ledger().pending(found->index);
      }
    }
  }
  return std::nullopt;
}

// Empty if the index counts a consumer that has been deleted. Its entries may have been claimed
// from it first, so their spans have to be read again.
std::optional<PendingSummary> try_summary(const View& group, PendingIndex& index) {
  PendingSummary summary;
  std::set<Owner> deleted;
  for (const auto& [owner, count] : index.totals()) {
    summary.count += count;
    if (auto name = consumer_name(group, owner)) {
      summary.consumers.push_back({std::move(*name), count});
    } else if (!format::is_unowned(owner)) {
      deleted.insert(owner);
    }
  }
  if (!deleted.empty()) {
    const auto is_deleted = [&](const auto& share) { return deleted.contains(share.first); };
    for (const auto& [end, span] : index.spans()) {
      if (std::ranges::any_of(span.counts, is_deleted)) index.invalidate(span);
    }
    return std::nullopt;
  }
  if (summary.count == 0) return summary;
  summary.first = index.spans().begin()->second.first_id;
  summary.last = index.spans().rbegin()->second.last_id;
  std::ranges::sort(summary.consumers, {}, &PendingSummary::Share::consumer);
  return summary;
}

}  // namespace

PendingEntry describe_pending(Id id, const DeliveryState& delivery, std::string consumer,
                              std::uint64_t now_ms) {
  const bool released = format::is_unowned(delivery.owner);
  const Time time = time_of(released ? 0 : delivery.delivered_ms);
  const milliseconds idle = idle_time(delivery, now_ms);
  return {id, std::move(consumer), idle, delivery.deliveries, time, released};
}

std::vector<PendingEntry> list_pending(const View& group, const PendingQuery& query) {
  std::vector<PendingEntry> listed;
  const auto only = query.consumer ? find_consumer(group, *query.consumer) : std::nullopt;
  if (query.consumer && !only) return listed;

  const std::uint64_t now_ms = os::wall_ms();
  log::Pin pin(group.log());
  PendingFilter filter{.owner = only};
  if (query.min_idle > milliseconds::zero()) {
    filter.delivered_by_ms =
        now_ms - std::min(now_ms, static_cast<std::uint64_t>(query.min_idle.count()));
  }
  FilteredScan scan(group, pin, query.first, filter);
  Names names;
  while (listed.size() < query.count) {
    const auto found = next_named(group, scan, names);
    if (!found) break;
    const Id id = scan.record(*found).id;
    if (id > query.last) break;
    if (only && found->delivery.owner != *only) continue;
    if (idle_time(found->delivery, now_ms) < query.min_idle) continue;
    listed.push_back(describe_pending(id, found->delivery, names[found->delivery.owner], now_ms));
  }
  return listed;
}

PendingSummary summarise_pending(const View& group) {
  for (;;) {
    if (auto summary = try_summary(group, *refreshed_index(group))) return std::move(*summary);
  }
}

std::vector<ConsumerInfo> describe_consumers(const View& group) {
  const std::shared_ptr<const PendingIndex> index = refreshed_index(group);
  std::vector<ConsumerInfo> consumers;
  for (const Owner owner : all_consumers(group)) {
    const format::ConsumerSlot& entry = group.entry_of(owner);  // Its times order nothing.
    const std::uint64_t active =
        std::max(entry.read_ms.load(relaxed), entry.claimed_ms.load(relaxed));
    const Time seen = time_of(entry.seen_ms.load(relaxed));
    if (auto name = consumer_name(group, owner)) {
      const auto count = index->totals().find(owner);
      consumers.push_back({std::move(*name), count == index->totals().end() ? 0 : count->second,
                           seen, active == 0 ? std::nullopt : std::optional(time_of(active))});
    }
  }
  std::ranges::sort(consumers, {}, &ConsumerInfo::name);
  return consumers;
}

}  // namespace shmq::group
