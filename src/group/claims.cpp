#include "group/claims.hpp"

#include <algorithm>
#include <tuple>

#include "group/pending.hpp"
#include "group/pending_index.hpp"
#include "group/revival.hpp"

namespace shmq::group {
namespace {

using std::chrono::milliseconds;

void begin_claims(const View& group, Member& member) {
  group.check();
  stay_joined(group, member, Displace::the_dead);
  note_seen(group.entry_of(member.owner), os::wall_ms());
}

bool can_revive(const log::Segment& segment, std::uint32_t index) {
  return log::is_present(segment, index) && segment.is_live();
}

DeliveryState claimed_state(DeliveryState delivery, const ClaimOptions& options,
                            std::uint64_t now_ms) {
  if (options.counts) delivery = delivered_again(delivery, now_ms);
  if (options.deliveries)
    delivery.deliveries = std::min(*options.deliveries, Entry::max_deliveries);
  // A time before 1970 wraps to a large one, and so counts as now, as in Redis.
  const auto asked = static_cast<std::uint64_t>(
      options.delivered_at.value_or(Time::max()).time_since_epoch().count());
  delivery.delivered_ms = std::min(asked, now_ms);
  return delivery;
}

auto if_idle_for(milliseconds min_idle, const ClaimOptions& options) {
  return [min_idle, options](const DeliveryState& delivery) -> std::optional<DeliveryState> {
    const std::uint64_t now_ms = os::wall_ms();
    if (idle_time(delivery, now_ms) < min_idle) return std::nullopt;
    return claimed_state(delivery, options, now_ms);
  };
}

// Claims entries in any order. Only the segments of those that it takes stay pinned.
class ClaimsById {
 public:
  ClaimsById(const View& group, Member& member, log::Pin& pin, std::vector<Entry>& entries)
      : group_(group), member_(member), entries_(entries), keeper_(pin), pin_(group.log()) {}

  Take claim(Id id, milliseconds min_idle, const ClaimOptions& options) {
    const auto record = searcher_.find(id);
    if (!record || !keeper_.try_resume(searcher_.place())) return {};
    const Take take = claim_at(keeper_.segment(), keeper_.index() - 1, min_idle, options);
    if (take.result == Take::Result::taken) {
      keeper_.keep_pins();
      keeper_.segment().append_to(entries_, *record, take.after.deliveries);
    }
    return take;
  }

 private:
  Take claim_at(const log::Segment& segment, std::uint32_t index, milliseconds min_idle,
                const ClaimOptions& options) {
    for (;;) {
      Ledger ledger(group_, segment, group_.cursor());
      const Take take =
          take_pending(group_, member_, ledger, index, if_idle_for(min_idle, options));
      if (take.result != Take::Result::not_pending || !options.force ||
          !can_revive(segment, index)) {
        return take;
      }
      const DeliveryState forced = claimed_state({.deliveries = 1}, options, os::wall_ms());
      if (revive(group_, segment, index, forced, &member_)) {
        note_claim(group_, member_);
        return {Take::Result::taken, {}, forced};
      }
    }
  }

  const View& group_;
  Member& member_;
  std::vector<Entry>& entries_;
  log::Walker keeper_;
  log::Pin pin_;
  log::Walker searcher_{pin_};
};

// Returns the first `count` idle entries, in the order of IdleRank. It reads the spans in the order
// of their best entries, until no remaining span can have a better one.
std::vector<Id> find_idle(const View& group, milliseconds min_idle, std::size_t count) {
  const std::uint64_t now_ms = os::wall_ms();
  const auto is_idle = [&](IdleRank rank) {
    return !rank.is_owned || time_since(rank.ms, now_ms) >= min_idle;
  };
  const std::shared_ptr<PendingIndex> index = refreshed_index(group);
  std::vector<std::tuple<IdleRank, Position, Id>> heap;  // The best so far, with the worst on top.
  const auto qualifies = [&](IdleRank rank, Position position) {
    return heap.size() < count || (count != 0 && std::tuple(rank, position, Id::max()) < heap[0]);
  };
  log::Pin pin(group.log());
  PendingScan scan(group, pin);
  for (const auto& [best, end] : index->ranking()) {
    const PendingSpan& span = index->spans().at(end);
    if (!is_idle(best) || !qualifies(best, span.first)) break;
    bool has_its_best = false;
    scan.set_range(span.first, span.end);
    while (const auto found = scan.next()) {
      if (!log::is_present(scan.ledger().segment(), found->index)) continue;
      const IdleRank rank = IdleRank::of(found->delivery);
      has_its_best = has_its_best || rank == span.rank;
      if (is_idle(rank) && qualifies(rank, scan.position(*found))) {
        heap.emplace_back(rank, scan.position(*found), scan.record(*found).id);
        std::ranges::push_heap(heap);
        if (heap.size() > count) {
          std::ranges::pop_heap(heap);
          heap.pop_back();
        }
      }
      if (has_its_best && !qualifies(*span.rank, scan.position(*found))) break;
    }
    if (!has_its_best) index->invalidate(span);  // Trims and deletions change no mark.
  }
  std::ranges::sort_heap(heap);
  std::vector<Id> ids;
  ids.reserve(heap.size());
  for (const auto& [rank, position, id] : heap) ids.push_back(id);
  return ids;
}

DeliveryState released_state(const View& group, DeliveryState delivery,
                             const ReleaseOptions& options) {
  if (options.blame == Blame::none) delivery.deliveries -= std::min(delivery.deliveries, 1U);
  if (options.blame == Blame::fatal) delivery.deliveries = Entry::max_deliveries;
  if (options.deliveries)
    delivery.deliveries = std::min(*options.deliveries, Entry::max_deliveries);
  return {DeliveryStatus::pending, group.unowned(format::Why::released), delivery.epoch,
          os::wall_ms(), delivery.deliveries};
}

bool release_at(const View& group, const log::Segment& segment, std::uint32_t index,
                const ReleaseOptions& options) {
  for (;;) {
    Ledger ledger(group, segment, group.cursor());
    if (const auto found = ledger.pending(index)) {
      if (ledger.replace(*found, released_state(group, found->delivery, options))) return true;
    } else if (!options.force || !can_revive(segment, index)) {
      return false;
    } else if (revive(group, segment, index, released_state(group, {}, options), nullptr)) {
      return true;
    }
  }
}

}  // namespace

void redeliver(const View& group, Member& member, Id after, std::size_t count, log::Pin& pin,
               std::vector<Entry>& entries) {
  begin_claims(group, member);
  const auto first = after.next();
  if (!first) return;
  const std::uint64_t now_ms = os::wall_ms();
  FilteredScan scan(group, pin, *first, {.owner = member.owner});
  while (entries.size() < count) {
    auto found = scan.next_admitted();
    if (!found) break;
    Ledger& ledger = scan.ledger();
    for (; found && found->delivery.owner == member.owner; found = ledger.pending(found->index)) {
      const log::Record record = scan.record(*found);
      if (!log::is_present(ledger.segment(), found->index)) {
        entries.emplace_back(record.id, Entry::Kind::trimmed, std::span<const std::byte>(),
                             found->delivery.deliveries);
        break;
      }
      DeliveryState again = delivered_again(found->delivery, now_ms);
      again.status = DeliveryStatus::pending;
      if (ledger.replace(*found, again)) {
        scan.keep();
        ledger.segment().append_to(entries, record, again.deliveries);
        break;
      }
    }
  }
}

void claim(const View& group, Member& member, std::span<const Id> ids, milliseconds min_idle,
           const ClaimOptions& options, log::Pin& pin, std::vector<Entry>& entries) {
  begin_claims(group, member);
  ClaimsById claims(group, member, pin, entries);
  for (const Id id : ids) claims.claim(id, min_idle, options);
}

void auto_claim(const View& group, Member& member, const AutoClaimOptions& options, log::Pin& pin,
                std::vector<Entry>& entries, AutoClaim& result) {
  constexpr std::size_t looks_per_claim = 10;
  begin_claims(group, member);
  const auto decide = if_idle_for(options.min_idle, {.counts = options.counts});
  PendingScan scan(group, pin, options.first);
  for (std::size_t looks = 0; const auto found = scan.next(); ++looks) {
    const log::Record record = scan.record(*found);
    result.next = record.id;
    if (looks / looks_per_claim >= options.count ||
        entries.size() + result.gone.size() >= options.count) {
      return;
    }
    const Take take = take_pending(group, member, scan.ledger(), found->index, decide);
    if (take.result == Take::Result::gone) result.gone.push_back(record.id);
    if (take.result == Take::Result::taken) {
      scan.keep();
      scan.ledger().segment().append_to(entries, record, take.after.deliveries);
    }
  }
  result.next.reset();
}

void claim_idle(const View& group, Member& member, milliseconds min_idle, std::size_t count,
                log::Pin& pin, std::vector<Entry>& entries, std::vector<PendingEntry>& before) {
  begin_claims(group, member);
  ClaimsById claims(group, member, pin, entries);
  for (const Id id : find_idle(group, min_idle, count)) {
    const Take take = claims.claim(id, min_idle, {});
    if (take.result != Take::Result::taken) continue;
    before.push_back(describe_pending(id, take.before,
                                      consumer_name(group, take.before.owner).value_or(""),
                                      take.after.delivered_ms));
  }
}

std::size_t release_entries(const View& group, std::span<const Id> ids,
                            const ReleaseOptions& options) {
  log::Pin pin(group.log());
  log::Walker walker(pin);
  std::size_t count = 0;
  for (const Id id : ids) {
    if (walker.find(id) && release_at(group, walker.segment(), walker.index() - 1, options))
      ++count;
  }
  if (count != 0) group.announce_release();
  return count;
}

}  // namespace shmq::group
