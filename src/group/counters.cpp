#include "group/counters.hpp"

#include "group/ledger.hpp"

namespace shmq::group {

using format::GroupCounters;

void reset_counters(format::GroupBlock& block) noexcept {
  for (const Counter counter : {&GroupCounters::missed, &GroupCounters::dropped,
                                &GroupCounters::dead_lettered, &GroupCounters::drops_to_report}) {
    (block.counters.*counter).store(0, relaxed);  // SYNC(group) publishes it.
  }
}

bool announce_drop(const View& group, const log::Segment& segment) {
  const Cursor cursor = group.raw_cursor();
  const Position end = segment.sealed_end();
  Ledger ledger(group, segment, cursor);
  // Entries that are still unread may become pending before the segment retires.
  if (ledger.table().size() == 0 || (cursor.next >= end && !ledger.next_pending(0, end)))
    return false;

  // This stands for step 1 of a change to all its cells: see change_marks.hpp. SYNC(change).
  ledger.table().footer().retiring.store(1, seq_cst);
  for (Position chunk = chunk_start(segment.first()); chunk < end;
       chunk += format::positions_per_chunk) {
    note_change(group, chunk);
  }
  return true;
}

void count_drop(const View& group, const log::Segment& segment) {
  std::uint64_t pending = 0;
  Ledger(group, segment, group.raw_cursor())
      .for_each_run(0, segment.sealed_end(),
                    [&](const Pending& /*first*/, std::uint32_t run) { pending += run; });
  if (pending == 0) return;
  add_to(group, &GroupCounters::dropped, pending);
  add_to(group, &GroupCounters::drops_to_report, pending);
}

std::uint64_t take_drops_to_report(const View& group) noexcept {
  auto& word = group.block().counters.drops_to_report;
  std::uint64_t drops = word.load(relaxed);
  while (drops != 0 && group.exists()) {
    if (word.compare_exchange(drops, 0, relaxed)) return drops;
  }
  return 0;
}

}  // namespace shmq::group
