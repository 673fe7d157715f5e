#include "list/drained.hpp"

#include "log/acquire.hpp"
#include "log/wait_list.hpp"

namespace shmq::list {
namespace {

// Idle memory up to this much more than is in use stays, for the next burst of pushes.
constexpr std::uint64_t idle_allowance = std::uint64_t{1} << 20;

void free_idle_memory(const log::Tail& tail) {
  Log& log = tail.segment.log();
  const std::uint64_t live = log::measure(tail).live_bytes;
  if (log::allocated_bytes(log) > 2 * live + idle_allowance) log::free_idle_slots(log, live);
}

}  // namespace

// The delivery table's header remembers how far all entries are taken, so each is checked once.
bool is_drained(const log::Segment& segment) {
  const std::uint32_t count = segment.sealed_count();
  const log::DeliveryTable table(segment, format::list_table);
  if (count == 0 || table.size() < count) return count == 0;
  auto& hint = table.header().clear_until.low;
  const std::uint64_t known = hint.load(acquire);  // SYNC(list hint)
  auto index = static_cast<std::uint32_t>(std::min<std::uint64_t>(known, count));
  while (index < count && table.at(index).low.load(acquire) != 0) ++index;  // SYNC(removal)
  if (index != known) hint.store(index, release);                           // SYNC(list hint)
  return index == count;
}

void tidy(Log& log) noexcept {
  log.peer().do_housekeeping([&] {
    log::Pin pin(log);
    const log::Tail tail = log::find_tail(pin);
    if (!log::retire_unwanted(tail)) return;
    while (log::retire_unwanted(tail)) {
    }
    log::announce_room(log);
    free_idle_memory(tail);
  });
}

bool offer_if_drained(const log::Segment& segment) {
  if (log::tail_ref(segment.log()) == segment.ref() || !is_drained(segment)) return false;
  log::mark_stranded(segment.slot(), false);
  return true;
}

void tidy_sealed(const log::Segment& segment) noexcept {
  segment.log().peer().do_housekeeping([&] {
    if (offer_if_drained(segment)) tidy(segment.log());
  });
}

}  // namespace shmq::list
