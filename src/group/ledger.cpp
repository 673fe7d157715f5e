#include "group/ledger.hpp"

#include <algorithm>

#include "log/walker.hpp"
namespace shmq::group {

using format::mark_bit;
using format::MarkBits;
using format::MarkEpoch;
using format::states_per_block;
using format::states_per_mark_word;

constexpr std::uint32_t still_open = UINT32_MAX;  // The count of a segment that is not sealed.

void Ledger::refresh() {
  cursor_ = group_.raw_cursor();
  table_ = log::DeliveryTable(segment_, group_.index());
}

// Acknowledges an entry whose owner has been deleted. That makes a claim in flight fail, without
// which G2 would not hold.
bool Ledger::drop_orphan(const Pending& found) const {
  group_.check();  // Otherwise the owner may be a living consumer of a newer group.
  return acknowledge(found);
}

bool Ledger::acknowledge_in_full(std::uint32_t index, const Owner* only) {
  while (const auto found = pending(index)) {
    if (only != nullptr && found->delivery.owner != *only) break;
    if (acknowledge(*found)) return true;
  }
  return false;
}

// A scan cannot wait for a revival, whose peer may be dead, and must not pass over one.
void Ledger::stop_revival(std::uint32_t index) const noexcept {
  const format::Pair raw = table_.at(index).load();  // SYNC(delivery)
  const DeliveryState delivery = DeliveryState::decode(raw);
  if (delivery.status == DeliveryStatus::reviving)
    static_cast<void>(acknowledge({index, delivery, raw}));
}

void Ledger::stamp_last_delivery() const {
  const Position end = cursor_.next - segment_.first();
  if (end > table_.size() || end < cursor_.last_count) {
    group_.log().fail_corrupt("a group's cursor has no delivery states");
  }
  const auto stop = static_cast<std::uint32_t>(end);
  for (std::uint32_t index = stop - cursor_.last_count; index < stop; ++index) {
    format::SharedPair& delivery = table_.at(index);
    for (;;) {
      const std::uint64_t low = delivery.low.load(seq_cst);  // SYNC(delivery)
      if (format::EpochBits::get(low) == cursor_.epoch) break;
      const format::Pair raw{low, delivery.high.load(seq_cst)};  // SYNC(delivery)
      const DeliveryState implied = implied_state();
      if (!group_.is_in_epoch(cursor_.epoch)) return;      // By G1 another peer has stamped them.
      if (delivery.replace(raw, implied.encode())) break;  // SYNC(delivery)
    }
  }
}

// Passes over the commonest states: those that were acknowledged in this epoch.
std::uint32_t Ledger::skip_acknowledged(std::uint32_t from, std::uint32_t to) const noexcept {
  const std::uint64_t done = DeliveryState::acknowledged_in(cursor_.epoch);
  const format::SharedPair* const states = &table_.at(0);
  while (from < to && states[from].low.load(seq_cst) == done) ++from;  // SYNC(delivery)
  return from;
}

// Finds the first pending entry from `from` up to `to`, in a segment of `count` entries.
std::optional<Pending> Ledger::scan(std::uint32_t from, std::uint32_t to, std::uint32_t count) {
  while (from < to) {
    const std::uint64_t finished = marks(from);
    const std::uint32_t unit = finished == MarkBits::max ? states_per_mark_word : states_per_block;
    const std::uint32_t start = from / unit * unit;
    const std::uint32_t end = std::min(start + unit, count);
    if ((finished & mark_bit(from)) == 0) {
      const Cursor cursor = cursor_;
      const std::uint32_t stop = std::min(end, to);
      for (std::uint32_t index = from; (index = skip_acknowledged(index, stop)) < stop; ++index) {
        const DeliveryState glimpse =
            DeliveryState::decode({table_.at(index).low.load(seq_cst), 0});  // SYNC(delivery)
        if (glimpse.status == DeliveryStatus::reviving) {
          stop_revival(index);
        } else if (!glimpse.is_pending() && !is_unrecorded(index, glimpse.epoch)) {
          continue;
        }
        if (auto found = pending(index)) return found;
      }
      if (from == start && end <= to && segment_.first() + end <= cursor.next &&
          cursor.epoch == cursor_.epoch) {
        const std::uint64_t word = MarkEpoch::put(cursor.epoch) | marks(from) | mark_bit(from);
        table_.marks(from).store(word, release);  // SYNC(hint)
      }
    }
    from = start + unit;
  }
  return std::nullopt;
}

// The block before is tried again, since another consumer may have been finishing it last time.
void Ledger::mark_blocks(std::uint32_t from, std::uint32_t to) {
  const std::uint32_t first = from / states_per_block;
  const std::uint32_t end = std::min(to, table_.size()) / states_per_block;
  if (first >= end) return;
  for (std::uint32_t block = first == 0 ? 0 : first - 1; block < end; ++block) {
    scan(block * states_per_block, (block + 1) * states_per_block, still_open);
  }
}

Ledger::ScanBounds Ledger::bounds_below(Position limit) const {
  const bool sealed = segment_.ref().sequence < log::tail_ref(group_.log()).sequence;
  const std::uint32_t count = sealed ? segment_.sealed_count() : still_open;
  const Position reach =
      std::max(std::min(group_.reach(cursor_), limit), segment_.first()) - segment_.first();
  return {static_cast<std::uint32_t>(std::min<Position>({reach, count, table_.size()})), count};
}

// Equal bits mean something else inside the last delivery, so a run ends at its borders.
std::uint32_t Ledger::end_of_run(const Pending& first, std::uint32_t to) const noexcept {
  Position end = segment_.first() + to;
  for (const Position border : {cursor_.next - cursor_.last_count, cursor_.next}) {
    if (border > segment_.first() + first.index) end = std::min(end, border);
  }
  const auto stop = static_cast<std::uint32_t>(end - segment_.first());
  const format::SharedPair* const states = &table_.at(0);
  const format::Pair raw = first.raw;
  std::uint32_t index = first.index + 1;
  while (index < stop && states[index].load_halves() == raw) ++index;  // SYNC(delivery)
  return index;
}

void stamp_last_delivery(const View& group, const Cursor& cursor) {
  if (cursor.last_count == 0) return;
  log::Pin pin(group.log());
  log::Walker walker(pin);
  walker.seek(cursor.next - 1);
  // If the segment has retired, the last delivery has gone with it.
  if (walker.position() < cursor.next)
    Ledger(group, walker.segment(), cursor).stamp_last_delivery();
}

bool has_consumed(const View& group, const log::Segment& segment) {
  const Cursor cursor = group.raw_cursor();
  return cursor.next >= segment.sealed_end() && !Ledger(group, segment, cursor).next_pending(0);
}

}  // namespace shmq::group
