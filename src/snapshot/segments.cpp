#include "snapshot/segments.hpp"

#include "log/acquire.hpp"

namespace shmq::snapshot {

using format::SlotState;

Segments::Segments(Log& log, const log::CutMark& mark) : pin_(log), mark_(mark) {
  const std::span<format::Slot> table = log::slots(log);
  for (std::uint32_t index = 0; index < table.size(); ++index) {
    const format::Pair word = table[index].word.load();  // SYNC(segment)
    const Sequence sequence = format::SlotSequenceBits::get(word.low);
    const SlotState state = format::slot_state(word.low);
    const bool was_kept = state == SlotState::idle && word.high != 0 && word.high == mark.saver;
    if ((state == SlotState::live || was_kept) && sequence <= mark.newest) {
      if (word.low != format::slot_word(state, sequence)) log.fail_corrupt("a slot has stray bits");
      refs_.push_back({sequence, index});
    }
  }
  std::ranges::sort(refs_, {}, &SegmentRef::sequence);
}

std::optional<log::Segment> Segments::pin(SegmentRef ref) {
  Log& log = pin_.log();
  if (const auto live = log::try_pin(pin_, ref)) return live;
  if (mark_.saver == 0) return std::nullopt;
  const format::Pair kept{format::slot_word(SlotState::idle, ref.sequence), mark_.saver};
  if (log.front().slots[ref.slot].word.load() == kept &&  // SYNC(pin)
      log::is_kept_for_saver(log, kept)) {
    return log::Segment(log, ref);
  }
  check_cut(log.peer(), mark_.saver);
  return std::nullopt;
}

void Segments::release_below(Sequence sequence) {
  pin_.log().header().cut.copied.store({mark_.saver, sequence});  // SYNC(cut)
}

// Writers free retired segments only when they open a new one, and a deleted log has no writers.
void Segments::release_all() noexcept {
  Log& log = pin_.log();
  pin_.drop();
  release_below(mark_.newest + 1);
  if (std::ranges::all_of(refs_, [&](auto ref) { return log::is_live(log, ref); })) return;
  log.peer().do_housekeeping([&] { log::free_idle_slots(log, 0); });
}

}  // namespace shmq::snapshot
