#include "group/pending.hpp"

#include <map>

#include "group/pending_scan.hpp"
#include "group/roster.hpp"
#include "log/wait_list.hpp"

namespace shmq::group {
namespace {

using std::chrono::milliseconds;

// Never negative, although the wall clock may have stepped back.
milliseconds idle_time(const Cell& cell, std::uint64_t now_ms) {
  return milliseconds(now_ms - std::min(now_ms, cell.delivered_ms));
}

Cell delivered_again(Cell cell, Owner owner, std::uint64_t now_ms) {
  cell.state = CellState::pending;
  cell.owner = owner;
  cell.delivered_ms = now_ms;
  cell.deliveries = std::min(cell.deliveries + 1, Entry::max_deliveries);
  return cell;
}

bool is_trimmed(const log::Segment& segment, std::uint32_t index) {
  return segment.first() + index < segment.log().header().head.load(seq_cst);  // SYNC(head)
}

using Names = std::map<Owner, std::string>;

// The next pending entry, with its owner's name put in `names`.
std::optional<Pending> next_named(const View& group, PendingScan& scan, Names& names) {
  while (auto found = scan.next()) {
    while (found) {
      if (names.contains(found->cell.owner)) return found;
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

// Returns the new delivery count.
std::optional<std::uint32_t> claim_one(const View& group, Member& member, Ledger& ledger,
                                       std::uint32_t index, milliseconds min_idle) {
  while (const auto found = ledger.pending(index)) {
    if (is_trimmed(ledger.segment(), index)) {
      static_cast<void>(ledger.settle(*found));
      continue;
    }
    const std::uint64_t now_ms = os::wall_ms();
    if (idle_time(found->cell, now_ms) < min_idle) break;
    if (found->cell.state != CellState::wanted) {
      // Announced before the check below, so that a deletion of this consumer can stop the claim.
      Cell wanted = found->cell;
      wanted.state = CellState::wanted;
      static_cast<void>(ledger.replace(*found, wanted));
    } else if (stay_joined(group, member)) {
      const Cell ours = delivered_again(found->cell, member.owner, now_ms);
      if (ledger.replace(*found, ours)) return ours.deliveries;
    }
  }
  return std::nullopt;
}

}  // namespace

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
    const milliseconds idle = idle_time(found->cell, now_ms);
    if ((only && found->cell.owner != *only) || idle < query.min_idle) continue;
    listed.push_back({id, names[found->cell.owner], idle, found->cell.deliveries});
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
    ++counts[names[found->cell.owner]];
  }
  for (const auto& [name, count] : counts) summary.consumers.push_back({std::string(name), count});
  return summary;
}

void redeliver(const View& group, Member& member, Id after, std::size_t count, log::Pin& pin,
               std::vector<Entry>& entries) {
  group.check();
  stay_joined(group, member);
  const auto first = after.next();
  if (!first) return;
  const std::uint64_t now_ms = os::wall_ms();
  PendingScan scan(group, pin, *first);
  while (entries.size() < count) {
    auto found = scan.next();
    if (!found) break;
    Ledger& ledger = scan.ledger();
    for (; found && found->cell.owner == member.owner; found = ledger.pending(found->index)) {
      const log::Record record = scan.record(*found);
      if (is_trimmed(ledger.segment(), found->index)) {
        entries.emplace_back(record.id, Entry::Kind::trimmed, std::span<const std::byte>(),
                             found->cell.deliveries);
        break;
      }
      const Cell again = delivered_again(found->cell, member.owner, now_ms);
      if (ledger.replace(*found, again)) {
        scan.keep();
        ledger.segment().append_to(entries, record, again.deliveries);
        break;
      }
    }
  }
}

void claim(const View& group, Member& member, std::span<const Id> ids, milliseconds min_idle,
           log::Pin& pin, std::vector<Entry>& entries) {
  group.check();
  stay_joined(group, member);
  log::Walker keeper(pin);
  log::Pin search_pin(group.log());
  log::Walker searcher(search_pin);
  for (const Id id : ids) {
    searcher.seek(id);
    const auto record = searcher.next();
    if (!record || record->id != id || !keeper.try_resume(searcher.place())) continue;
    Ledger ledger(group, keeper.segment(), group.cursor());
    if (const auto deliveries = claim_one(group, member, ledger, keeper.index() - 1, min_idle)) {
      keeper.keep_pins();
      keeper.segment().append_to(entries, *record, *deliveries);
    }
  }
}

}  // namespace shmq::group
