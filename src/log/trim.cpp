#include "log/trim.hpp"

#include <algorithm>

#include "log/claim.hpp"
#include "log/wait_list.hpp"
#include "log/walker.hpp"
#include "os/failure.hpp"

namespace shmq::log {

Position head_for_length(Log& log, std::uint64_t max_length) {
  Pin pin(log);
  const Tail tail = find_tail(pin);
  Position high = tail.position() - std::min(tail.position(), max_length);
  if (high >= log.header().holes_end.load(seq_cst)) return high;  // SYNC(hole)

  // There may be gaps above `high`, and they do not count towards the length.
  Position low = log.header().head.load(seq_cst);  // SYNC(head)
  if (count_from(tail, low) <= max_length) return low;
  while (low < high) {
    const Position middle = low + (high - low) / 2;
    if (count_from(tail, middle) <= max_length) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

Position head_for_id(Log& log, Id min_id) {
  Pin pin(log);
  Walker walker(pin);
  walker.seek(min_id);
  return walker.position();
}

Position raise_head(Log& log, Position head) {
  const Position before = log.header().head.raise(head);  // The commit. SYNC(head), SYNC(wake).
  if (before < head) announce_room(log);
  return before;
}

std::uint64_t trim(Log& log, Position head) {
  Pin pin(log);
  const Tail tail = find_tail(pin);
  // Counted first, because others may retire the segments as soon as the head has passed them.
  std::uint64_t removed = 0;
  Position before = log.header().head.load(seq_cst);  // SYNC(head)
  while (before < head) {
    const std::uint64_t going = count_between(tail, before, head);
    if (log.header().head.compare_exchange(before, head, seq_cst)) {  // The commit. SYNC(head).
      removed = going;
      announce_room(log);
      break;
    }
  }
  os::after_commit([&] { free_idle_slots(log, retire_trimmed(tail).live_bytes); });
  return removed;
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

}  // namespace shmq::log
