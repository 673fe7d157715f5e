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

void count_dropped(const View& group, const log::Segment& segment) {
  Ledger ledger(group, segment, group.raw_cursor());
  std::uint64_t pending = 0;
  for (auto found = ledger.next_pending(0); found; found = ledger.next_pending(found->index + 1)) {
    ++pending;
  }
  if (pending == 0) return;
  const std::uint64_t counted = ledger.column().footer().dropped.raise(pending);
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
