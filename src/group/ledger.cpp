#include "group/ledger.hpp"

#include <algorithm>

#include "log/walker.hpp"

namespace shmq::group {
namespace {

using format::cells_per_block;
using format::cells_per_mark_word;
using format::mark_bit;
using format::MarkBits;
using format::MarkEpoch;

constexpr std::uint32_t still_open = UINT32_MAX;

}  // namespace

void Ledger::refresh() {
  cursor_ = group_.raw_cursor();
  column_ = log::Column(segment_, group_.index());
}

// The owner has been deleted. Writing that down makes a claim that is in flight fail, or G2 would
// not hold.
bool Ledger::bury(const Pending& found) const {
  group_.check();  // Else it may be a living consumer of a newer group.
  return settle(found);
}

bool Ledger::acknowledge_in_full(std::uint32_t index, const Owner* only) {
  while (const auto found = pending(index)) {
    if (only != nullptr && found->cell.owner != *only) break;
    if (settle(*found)) return true;
  }
  return false;
}

// A scan cannot wait for a revival, whose maker may be dead, and must not pass over one.
void Ledger::stop_revival(std::uint32_t index) const noexcept {
  const format::Pair raw = column_.cell(index).load();  // SYNC(cell)
  const Cell cell = Cell::decode(raw);
  if (cell.state == CellState::reviving) static_cast<void>(settle({index, cell, raw}));
}

void Ledger::record_grant() const {
  const Position end = cursor_.next - segment_.first();
  if (end > column_.size() || end < cursor_.granted) {
    group_.log().fail_corrupt("a group's cursor has no cells");
  }
  const auto stop = static_cast<std::uint32_t>(end);
  for (std::uint32_t index = stop - cursor_.granted; index < stop; ++index) {
    format::SharedPair& cell = column_.cell(index);
    for (;;) {
      const std::uint64_t low = cell.low.load(seq_cst);  // SYNC(cell)
      if (format::EpochBits::get(low) == cursor_.epoch) break;
      const format::Pair raw{low, cell.high.load(seq_cst)};  // SYNC(cell)
      const Cell granted = granted_cell();
      if (!group_.is_in_epoch(cursor_.epoch)) return;  // By G1 someone else has finished.
      if (cell.replace(raw, granted.encode())) break;  // SYNC(cell)
    }
  }
}

std::uint64_t Ledger::marks(std::uint32_t index) const noexcept {
  return format::marks_in(cursor_.epoch, column_.marks(index).load(acquire));  // SYNC(hint)
}

// Looks at the cells from `from` to `to`, in a segment of `count` entries.
std::optional<Pending> Ledger::scan(std::uint32_t from, std::uint32_t to, std::uint32_t count) {
  while (from < to) {
    const std::uint64_t settled = marks(from);
    const std::uint32_t unit = settled == MarkBits::max ? cells_per_mark_word : cells_per_block;
    const std::uint32_t start = from / unit * unit;
    const std::uint32_t end = std::min(start + unit, count);
    if ((settled & mark_bit(from)) == 0) {
      const Cursor cursor = cursor_;
      for (std::uint32_t index = from; index < std::min(end, to); ++index) {
        const Cell glimpse =
            Cell::decode({column_.cell(index).low.load(seq_cst), 0});  // SYNC(cell)
        if (glimpse.state == CellState::reviving) {
          stop_revival(index);
        } else if (!glimpse.is_pending() && !is_unrecorded(index, glimpse.epoch)) {
          continue;
        }
        if (auto found = pending(index)) return found;
      }
      if (from == start && end <= to && segment_.first() + end <= cursor.next &&
          cursor.epoch == cursor_.epoch) {
        const std::uint64_t word = MarkEpoch::put(cursor.epoch) | marks(from) | mark_bit(from);
        column_.marks(from).store(word, release);  // SYNC(hint)
      }
    }
    from = start + unit;
  }
  return std::nullopt;
}

// The block before is tried again, since another consumer may have been finishing it last time.
void Ledger::mark_blocks(std::uint32_t from, std::uint32_t to) {
  const std::uint32_t first = from / cells_per_block;
  const std::uint32_t end = std::min(to, column_.size()) / cells_per_block;
  if (first >= end) return;
  for (std::uint32_t block = first == 0 ? 0 : first - 1; block < end; ++block) {
    scan(block * cells_per_block, (block + 1) * cells_per_block, still_open);
  }
}

Ledger::Extent Ledger::extent_below(Position limit) const {
  const bool sealed = segment_.ref().sequence < log::tail_ref(group_.log()).sequence;
  const std::uint32_t count = sealed ? segment_.sealed_count() : still_open;
  const Position reach =
      std::max(std::min(group_.reach(cursor_), limit), segment_.first()) - segment_.first();
  return {static_cast<std::uint32_t>(std::min<Position>({reach, count, column_.size()})), count};
}

// Equal bits mean something else inside the open grant, so a run ends at its borders.
std::uint32_t Ledger::end_of_run(const Pending& first, std::uint32_t to) const noexcept {
  Position end = segment_.first() + to;
  for (const Position border : {cursor_.next - cursor_.granted, cursor_.next}) {
    if (border > segment_.first() + first.index) end = std::min(end, border);
  }
  const auto stop = static_cast<std::uint32_t>(end - segment_.first());
  const format::SharedPair* const cells = &column_.cell(0);
  const format::Pair raw = first.raw;
  std::uint32_t index = first.index + 1;
  while (index < stop && cells[index].glance() == raw) ++index;  // SYNC(cell)
  return index;
}

void record_grant(const View& group, const Cursor& cursor) {
  if (cursor.granted == 0) return;
  log::Pin pin(group.log());
  log::Walker walker(pin);
  walker.seek(cursor.next - 1);
  // Otherwise the segment has been retired, and the grant with it.
  if (walker.position() < cursor.next) Ledger(group, walker.segment(), cursor).record_grant();
}

bool has_consumed(const View& group, const log::Segment& segment) {
  const Cursor cursor = group.raw_cursor();
  return cursor.next >= segment.sealed_end() && !Ledger(group, segment, cursor).next_pending(0);
}

}  // namespace shmq::group
