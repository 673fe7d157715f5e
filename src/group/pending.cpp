#include "group/pending.hpp"

#include <map>

#include "group/pending_scan.hpp"
#include "group/roster.hpp"

namespace shmq::group {
namespace {

using std::chrono::milliseconds;

Time time_of(std::uint64_t ms) { return Time(milliseconds(ms)); }

using Names = std::map<Owner, std::string>;

// The next pending entry, with its owner's name put in `names`.
std::optional<Pending> next_named(const View& group, PendingScan& scan, Names& names) {
  while (auto found = scan.next()) {
    while (found) {
      if (names.contains(found->cell.owner) || format::is_nobody(found->cell.owner)) return found;
      if (auto name = consumer_name(group, found->cell.owner)) {
        names.emplace(found->cell.owner, std::move(*name));
      } else {
        // The owner has just been deleted, but the entry may have been claimed from it first.
        found = scan.ledger().pending(found->index);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

milliseconds idle_time(const Cell& cell, std::uint64_t now_ms) noexcept {
  if (format::is_nobody(cell.owner)) return milliseconds::max();
  return milliseconds(now_ms - std::min(now_ms, cell.delivered_ms));
}

PendingEntry describe_pending(Id id, const Cell& cell, std::string consumer, std::uint64_t now_ms) {
  const bool released = format::is_nobody(cell.owner);
  return {id,
          std::move(consumer),
          idle_time(cell, now_ms),
          cell.deliveries,
          time_of(released ? 0 : cell.delivered_ms),
          released};
}

std::vector<PendingEntry> list_pending(const View& group, const PendingQuery& query) {
  std::vector<PendingEntry> listed;
  const auto only = query.consumer ? find_consumer(group, *query.consumer) : std::nullopt;
  if (query.consumer && !only) return listed;

  const std::uint64_t now_ms = os::wall_ms();
  log::Pin pin(group.log());
  PendingScan scan(group, pin, query.first);
  Names names;
  while (listed.size() < query.count) {
    const auto found = next_named(group, scan, names);
    if (!found) break;
    const Id id = scan.record(*found).id;
    if (id > query.last) break;
    if (only && found->cell.owner != *only) continue;
    if (idle_time(found->cell, now_ms) < query.min_idle) continue;
    listed.push_back(describe_pending(id, found->cell, names[found->cell.owner], now_ms));
  }
  return listed;
}

PendingSummary summarise_pending(const View& group) {
  PendingSummary summary;
  Names names;
  std::map<std::string_view, std::uint64_t> counts;
  log::Pin pin(group.log());
  PendingScan scan(group, pin, Id::min());
  while (const auto found = next_named(group, scan, names)) {
    summary.last = scan.record(*found).id;
    if (summary.count++ == 0) summary.first = summary.last;
    if (!format::is_nobody(found->cell.owner)) ++counts[names[found->cell.owner]];
  }
  for (const auto& [name, count] : counts) summary.consumers.push_back({std::string(name), count});
  return summary;
}

std::vector<ConsumerInfo> describe_consumers(const View& group) {
  std::map<Owner, std::uint64_t> counts;
  log::Pin pin(group.log());
  PendingScan scan(group, pin, Id::min());
  while (const auto found = scan.next()) ++counts[found->cell.owner];

  std::vector<ConsumerInfo> consumers;
  for (const Owner owner : all_consumers(group)) {
    const format::ConsumerEntry& entry = group.entry_of(owner);  // Its times are only for show.
    const std::uint64_t active =
        std::max(entry.granted_ms.load(relaxed), entry.claimed_ms.load(relaxed));
    const Time seen = time_of(entry.seen_ms.load(relaxed));
    if (auto name = consumer_name(group, owner)) {
      consumers.push_back({std::move(*name), counts[owner], seen,
                           active == 0 ? std::nullopt : std::optional(time_of(active))});
    }
  }
  std::ranges::sort(consumers, {}, &ConsumerInfo::name);
  return consumers;
}

}  // namespace shmq::group
