#include "log/length.hpp"

#include "log/deletion.hpp"
#include "log/walker.hpp"

namespace shmq::log {
namespace {

using format::DeletionsDone;
using format::DeletionsUnderWay;

std::uint64_t count_in_sealed(Pin& pin, const Sealed& sealed, Position from, Position to) {
  // SYNC(reuse): if any of these values belongs to the slot's next segment, is_live() fails below.
  const Position first = sealed.slot->first.load(acquire);
  const Position end = first + sealed.slot->count.load(acquire);
  const std::uint32_t deletions = sealed.slot->deletions.load(seq_cst);  // SYNC(deletion)
  from = std::max(from, first);
  to = std::min(to, end);
  if (from >= to || !is_live(pin.log(), sealed.ref)) return 0;
  if (deletions == 0 || (to - from == end - first && DeletionsUnderWay::get(deletions) == 0)) {
    return to - from - std::min(to - from, DeletionsDone::get(deletions));
  }
  const auto segment = try_pin(pin, sealed.ref);
  return segment ? count_in(*segment, from, to) : 0;
}

}  // namespace

std::uint64_t count_in(const Segment& segment, Position from, Position to) {
  from = std::max(from, segment.first());
  if (from >= to) return 0;
  return to - from -
         count_deleted(segment, static_cast<std::uint32_t>(from - segment.first()),
                       static_cast<std::uint32_t>(to - segment.first()));
}

std::uint64_t count_between(const Tail& tail, Position from, Position to) {
  Pin pin(tail.segment.log());
  std::uint64_t count = count_in(tail.segment, from, std::min(to, tail.position()));
  for_each_sealed(pin.log(), tail.segment.ref().sequence,
                  [&](const Sealed& sealed) { count += count_in_sealed(pin, sealed, from, to); });
  return count;
}

std::uint64_t length_from(Log& log, Position position) {
  Pin pin(log);
  for (;;) {
    const Position head = log.header().head.load(seq_cst);  // SYNC(head)
    const Tail tail = find_tail(pin);
    const std::uint64_t length = count_from(tail, std::max(position, head));
    // The count must belong to one moment, or a capped stream could seem longer than its cap.
    if (log.header().head.load(seq_cst) == head && tail_ref(log) == tail.segment.ref()) {
      return length;
    }
  }
}

Position position_after(Log& log, Position from, std::uint64_t count) {
  Pin pin(log);
  Walker walker(pin);
  walker.seek(from);
  while (count > 0 && walker.next_undeleted()) {
    // The next `count` positions hold that many entries at most, so a jump cannot overshoot.
    const Segment& segment = walker.segment();
    const Position start = walker.position();
    const Position end = segment.first() + segment.find_end().count;
    const Position stop = start + std::min(--count, end - std::min(end, start));
    count -= count_in(segment, start, stop);
    walker.seek_index(static_cast<std::uint32_t>(stop - segment.first()));
  }
  return walker.position();
}

bool may_be_emptied(const Sealed& sealed, Position head) {
  const Position end = sealed.end();
  const std::uint32_t deletions = sealed.slot->deletions.load(seq_cst);  // SYNC(deletion)
  return DeletionsUnderWay::get(deletions) != 0 ||
         end - std::min(end, std::max(head, sealed.first())) <= DeletionsDone::get(deletions);
}

}  // namespace shmq::log
