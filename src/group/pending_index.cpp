#include "group/pending_index.hpp"

#include <list>

#include "log/deletion.hpp"
#include "log/length.hpp"

namespace shmq::group {
namespace {

using format::positions_per_chunk;

Position last_delivery_start(const Cursor& cursor) { return cursor.next - cursor.last_count; }

// Adds to the span's last count if that is this owner's, and otherwise appends a count.
void add_count(PendingSpan& span, Owner owner, std::uint32_t count) {
  if (span.counts.empty() || span.counts.back().first != owner) span.counts.emplace_back(owner, 0);
  span.counts.back().second += count;
}

void add_run(PendingSpan& span, const DeliveryState& delivery, std::uint32_t length,
             bool is_present) {
  add_count(span, delivery.owner, length);
  if (format::is_unowned(delivery.owner)) {
    span.first_due_ms = std::min(span.first_due_ms, delivery.delivered_ms);
    span.last_due_ms = std::max(span.last_due_ms, delivery.delivered_ms);
  } else {
    span.oldest_owned_ms = std::min(span.oldest_owned_ms, delivery.delivered_ms);
  }
  span.fewest_deliveries = std::min(span.fewest_deliveries, delivery.deliveries);
  if (is_present && (!span.rank || IdleRank::of(delivery) < *span.rank))
    span.rank = IdleRank::of(delivery);
}

// Each thread keeps the indexes that it has used lately, so that no query waits for another. A
// later group in the same place has another epoch, and so starts its index afresh.
std::shared_ptr<PendingIndex> thread_index(const View& group) {
  constexpr std::size_t most = 256;
  using Key = std::pair<std::uint64_t, GroupIndex>;
  using Item = std::pair<Key, std::shared_ptr<PendingIndex>>;
  // The destructors of a program's own objects may run after that of `recent`, and make queries.
  static constinit thread_local bool is_destroyed = false;
  if (is_destroyed) return std::make_shared<PendingIndex>();
  static thread_local std::list<Item> recent;  // The latest first.
  static thread_local const os::Finally mark_destroyed{[] { is_destroyed = true; }};

  const Key key(group.log().serial(), group.index());
  if (const auto found = std::ranges::find(recent, key, &Item::first); found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
  } else {
    if (recent.size() == most) recent.pop_back();
    recent.emplace_front(key, std::make_shared<PendingIndex>());
  }
  return recent.front().second;
}

}  // namespace

void PendingIndex::refresh(const View& group) {
  const std::uint32_t mark = watch(group.block().changes.any);
  const Cursor cursor = group.cursor();
  if (cursor.epoch != cursor_.epoch) {
    *this = {};
    stale_.emplace_back(0, group.reach(cursor));
  } else if (cursor.next != cursor_.next || cursor.last_count != cursor_.last_count) {
    // From the chunk's start, so that the previous delivery joins its neighbours in one span.
    stale_.emplace_back(chunk_start(last_delivery_start(cursor_)), cursor.next);
  } else if (cursor.last_count != 0) {
    stale_.emplace_back(last_delivery_start(cursor), cursor.next);  // G3 does not cover these.
  }
  cursor_.epoch = 0;
  if (mark != mark_) {
    for (const auto& [end, span] : spans_) {
      if (mark_of(group, span.first).load(seq_cst) != span.mark) invalidate(span);  // SYNC(change)
    }
  }
  std::vector<Range> ranges = std::exchange(stale_, {});
  std::ranges::sort(ranges);
  log::Pin pin(group.log());
  PendingScan scan(group, pin);
  for (auto next = ranges.begin(); next != ranges.end();) {
    Range range = *next++;
    for (; next != ranges.end() && next->first <= range.second; ++next) {
      range.second = std::max(range.second, next->second);
    }
    reread(group, cursor, scan, range);
  }
  mark_ = mark;
  cursor_ = cursor;
}

// A span that lies partly in the range is read again whole.
void PendingIndex::reread(const View& group, const Cursor& cursor, PendingScan& scan, Range range) {
  auto& [from, to] = range;
  for (auto old = spans_.upper_bound(from); old != spans_.end() && old->second.first < to;) {
    from = std::min(from, old->second.first);
    to = std::max(to, old->second.end);
    old = erase(old);
  }
  scan.set_range(from, to);
  while (const auto found = scan.next()) read_span(group, cursor, scan, *found, to);
}

void PendingIndex::read_span(const View& group, const Cursor& cursor, PendingScan& scan,
                             const Pending& first, Position limit) {
  const Position start = scan.position(first);
  for (const Position border :
       {chunk_start(start) + positions_per_chunk, last_delivery_start(cursor), cursor.next}) {
    if (border > start) limit = std::min(limit, border);
  }
  PendingSpan span;
  span.mark = watch(mark_of(group, start));  // The first state is read again after this.
  Ledger& ledger = scan.ledger();
  const log::Segment& segment = ledger.segment();
  bool is_changing = ledger.table().footer().retiring.load(seq_cst) != 0;  // SYNC(change)
  const Position head = group.log().header().head.load(seq_cst);           // SYNC(head)
  std::optional<std::uint32_t> lowest;
  std::uint32_t highest = first.index;
  ledger.for_each_run(first.index, limit, [&](const Pending& found, std::uint32_t length) {
    if (!lowest) lowest = found.index;
    highest = found.index + length - 1;
    is_changing = is_changing || found.delivery.status == DeliveryStatus::changing;
    const Position from = segment.first() + found.index;
    const bool is_present = log::is_present(segment, highest) ||
                            log::count_in(segment, std::max(from, head), from + length) != 0;
    add_run(span, found.delivery, length, is_present);
  });
  scan.skip_past(highest);
  if (!lowest) return;
  span.first = segment.first() + *lowest;
  span.end = segment.first() + highest + 1;
  span.first_id = segment.record_at(*lowest).id;
  span.last_id = segment.record_at(highest).id;
  auto runs = std::exchange(span.counts, {});  // One count for each run, to be merged by owner.
  std::ranges::sort(runs);
  for (const auto& [owner, count] : runs) add_count(span, owner, count);
  if (is_changing) invalidate(span);
  const Position end = span.end;
  for (const auto& [owner, count] : span.counts) totals_[owner] += count;
  if (span.rank) ranking_.emplace(*span.rank, end);
  spans_.emplace(end, std::move(span));
}

PendingIndex::Spans::iterator PendingIndex::erase(Spans::iterator place) {
  const PendingSpan& span = place->second;
  for (const auto& [owner, count] : span.counts) {
    if ((totals_[owner] -= count) == 0) totals_.erase(owner);
  }
  if (span.rank) ranking_.erase({*span.rank, span.end});
  return spans_.erase(place);
}

std::shared_ptr<PendingIndex> refreshed_index(const View& group) {
  std::shared_ptr<PendingIndex> index = thread_index(group);
  index->refresh(group);
  return index;
}

std::optional<Pending> FilteredScan::next_admitted() {
  constexpr std::size_t most_without_index = 64;
  do {
    while (const auto found = next()) {
      if (filter_.admits(found->delivery)) return found;
      if (++passed_over_ != most_without_index) continue;
      resume_ = position(*found) + 1;
      index_ = refreshed_index(group_);
      set_range(resume_, resume_);
    }
  } while (index_ && enter_next_span());
  return std::nullopt;
}

bool FilteredScan::enter_next_span() {
  if (filter_.owner && !index_->totals().contains(*filter_.owner)) return false;
  const PendingIndex::Spans& spans = index_->spans();
  const auto found = std::find_if(spans.upper_bound(resume_), spans.end(),
                                  [&](const auto& one) { return filter_.may_admit(one.second); });
  if (found == spans.end()) return false;
  set_range(std::max(resume_, found->second.first), found->second.end);
  resume_ = found->second.end;
  return true;
}

}  // namespace shmq::group
