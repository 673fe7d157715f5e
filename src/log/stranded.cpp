#include "log/stranded.hpp"

#include "log/length.hpp"
#include "log/settings.hpp"

namespace shmq::log {
namespace {

constexpr std::uint32_t slots_per_review = 8;

bool can_strand(const Log& log) { return format::allows_stranding(capacity(log), policy(log)); }

bool review(Pin& pin, SegmentRef ref, bool may_strand) {
  const auto segment = try_pin(pin, ref);
  if (!segment) return false;
  const std::uint32_t count = segment->sealed_count();
  const std::uint32_t few = format::most_survivors(count);
  return mark_stranded(segment->slot(), may_strand && keeps_at_most(*segment, count, few) &&
                                            !keeps_at_most(*segment, count, 0));
}

}  // namespace

bool mark_stranded(format::Slot& slot, bool is_stranded) noexcept {
  const std::uint64_t word = slot.extent.load(relaxed);  // Its other bits cannot change meanwhile.
  if (((word & format::slot_is_stranded) != 0) == is_stranded) return false;
  slot.extent.store(word ^ format::slot_is_stranded, relaxed);
  return true;
}

bool keeps_at_most(const Segment& segment, std::uint32_t count, std::uint32_t most) {
  const Log& log = segment.log();
  const Position head = log.header().head.load(seq_cst);  // SYNC(head)
  return count_in(segment, head, segment.first() + count) <= most ||
         (policy(log) != Policy::keep_all && log.retention().holds_at_most(segment, count, most));
}

void review_some_stranded(const Tail& tail, const Usage& usage) {
  Log& log = tail.segment.log();
  if (!usage.oldest || usage.live_bytes < capacity(log) / 16 || !can_strand(log)) return;
  Pin pin(log);
  if (usage.stranded_bytes == 0) {  // Nothing is stranded while the oldest segment can retire.
    const auto oldest = try_pin(pin, *usage.oldest);
    if (!oldest || keeps_at_most(*oldest, oldest->sealed_count(), 0)) return;
  }
  const std::span<format::Slot> table = slots(log);
  const Sequence newest = tail.segment.ref().sequence;
  for (std::uint32_t step = 0; step < slots_per_review; ++step) {
    const auto index =
        static_cast<std::uint32_t>((newest * slots_per_review + step) % table.size());
    const std::uint64_t word = table[index].word.low.load(seq_cst);  // SYNC(segment)
    const Sequence sequence = format::SlotSequenceBits::get(word);
    if (format::slot_state(word) == format::SlotState::live && sequence < newest) {
      review(pin, {sequence, index}, true);
    }
  }
}

bool review_all_stranded(const Tail& tail) {
  Log& log = tail.segment.log();
  const bool may_strand = can_strand(log);
  Pin pin(log);
  bool changed = false;
  for_each_sealed(log, tail.segment.ref().sequence, [&](const Sealed& sealed) {
    if (may_strand || is_marked_stranded(*sealed.slot))
      changed |= review(pin, sealed.ref, may_strand);
  });
  return changed;
}

}  // namespace shmq::log
