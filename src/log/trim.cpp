#include "log/trim.hpp"

#include <algorithm>

#include "log/acquire.hpp"
#include "log/cut.hpp"
#include "log/wait_list.hpp"
#include "log/walker.hpp"

namespace shmq::log {

Position head_for_length(Log& log, std::uint64_t max_length) {
  Pin pin(log);
  const Tail tail = find_tail(pin);
  if (log.is_durable()) log.header().trims.counted_end.raise(tail.position());  // SYNC(head)
  const Position high = tail.position() - std::min(tail.position(), max_length);
  if (high >= log.header().holes_end.load(seq_cst)) return high;  // SYNC(hole)

  // There may be gaps above `high`, and they do not count towards the length.
  for (;;) {
    const Position low = log.header().head.load(seq_cst);  // SYNC(head)
    const std::uint64_t length = count_from(tail, low);
    if (length <= max_length) return low;
    const Position head = std::min(position_after(log, low, length - max_length), tail.position());
    // Less is left only if others have removed entries since the count.
    if (count_from(tail, head) >= max_length) return head;
    if (count_from(tail, low) == length) log.fail_corrupt("its deletions are miscounted");
  }
}

Position head_for_id(Log& log, Id min_id) {
  Pin pin(log);
  Walker walker(pin);
  walker.seek(min_id);
  return walker.position();
}

Position head_for(Log& log, const TrimOptions& options) {
  const Position before = log.header().head.load(seq_cst);  // SYNC(head)
  Position head = before;
  if (options.max_length) head = std::max(head, head_for_length(log, *options.max_length));
  if (options.min_id) head = std::max(head, head_for_id(log, *options.min_id));
  if (head - before <= options.limit) return head;
  return std::min(head, position_after(log, before, options.limit));
}

Position raise_head(Log& log, Position head) {
  mark_cut(log);
  const Position before = log.header().head.raise(head);  // The commit. SYNC(head), SYNC(wake).
  if (before < head) announce_room(log);
  return before;
}

std::uint64_t trim(Log& log, Position head) {
  mark_cut(log);
  Pin pin(log);
  const Tail tail = find_tail(pin);
  // Counted first, because others may retire the segments as soon as the head has passed them.
  Position before = log.header().head.load(seq_cst);  // SYNC(head)
  while (before < head) {
    const std::uint64_t going = count_between(tail, before, head);
    if (log.header().head.compare_exchange(before, head, seq_cst)) {  // The commit. SYNC(head).
      announce_room(log);
      return going;
    }
  }
  return 0;
}

void free_emptied(Log& log) noexcept {
  log.peer().do_housekeeping([&] {
    Pin pin(log);
    free_idle_slots(log, retire_trimmed(find_tail(pin)).live_bytes);
  });
}

}  // namespace shmq::log
