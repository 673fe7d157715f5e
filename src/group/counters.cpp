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

void announce_drop(const View& group, const log::Segment& segment) {
  const Cursor cursor = group.raw_cursor();
  const Position end = log::Sealed{segment.ref(), &segment.slot()}.end();
  Ledger ledger(group, segment, cursor);
  std::uint64_t pending = 0;
  ledger.for_each_run(0, end, [&](const Pending& /*first*/, std::uint32_t run) { pending += run; });
  // Entries that are still unread may become pending before the segment retires.
  if (ledger.column().size() == 0 || (pending == 0 && cursor.next >= end)) return;

  // This stands for step 1 of a change to all its cells: see change_marks.hpp. SYNC(change).
  const std::uint64_t before = ledger.column().footer().retiring.raise(pending + 1);
  for (Position chunk = chunk_start(segment.first()); chunk < end;
       chunk += format::positions_per_chunk) {
    note_change(group, chunk);
  }
  const std::uint64_t counted = before == 0 ? 0 : before - 1;
  if (counted >= pending) return;
  add_to(group, &GroupCounters::dropped, pending - counted);
  add_to(group, &GroupCounters::drops_to_report, pending - counted);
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
