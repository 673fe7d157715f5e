#include "log/prefault.hpp"

#include "log/acquire.hpp"
#include "log/delivery_table.hpp"
#include "log/settings.hpp"

namespace shmq::log {
namespace {

void populate(const Segment& segment) {
  os::populate({segment.data(), segment.allocated()});
  for (GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    if (const DeliveryTable table(segment, group); table.size() != 0) os::populate(table.bytes());
  }
}

std::uint64_t allocated_bytes(const Log& log) {
  std::uint64_t bytes = 0;
  for (const format::Slot& slot : slots(log))
    bytes += slot.allocated.load(relaxed);  // An estimate.
  return bytes;
}

}  // namespace

void prefault(Log& log, std::size_t entry_bytes) {
  const auto body = static_cast<std::uint32_t>(std::min(entry_bytes, entry_limit(log)));
  const std::uint32_t need = format::record_bytes(body) + sizeof(format::IndexEntry);
  const std::uint32_t bytes = format::plan_segment_bytes(
      capacity(log), format::full_segment_bytes(capacity(log)), capacity(log), need);
  log.header().prefaulted.store(1, relaxed);  // Only a preference.

  for (std::uint64_t left = capacity(log) / bytes + 1;
       left > 0 && allocated_bytes(log) < capacity(log) + bytes / 2; --left) {
    static_cast<void>(acquire_fresh(log, bytes));
  }

  for (std::uint32_t index = 0; index < slots(log).size(); ++index) {
    const format::Slot& slot = slots(log)[index];
    const std::uint64_t word = slot.word.low.load(seq_cst);  // SYNC(segment)
    if (format::slot_state(word) == format::SlotState::live) {
      const SegmentRef ref{format::SlotSequenceBits::get(word), index};
      Pin pin(log);
      pin.move_to(ref.sequence);
      if (is_live(log, ref)) populate({log, ref});
    } else if (const auto acquired = acquire_idle(log, index);
               acquired && slot.allocated.load(relaxed) != 0) {
      const Segment segment = acquired->segment();
      preallocate_tables(segment, segment.allocated() / need);
      populate(segment);
    }
  }
}

}  // namespace shmq::log
