#include "list/recovery.hpp"

#include "list/helping.hpp"

namespace shmq::list {
namespace {

// Writes only what is wrong, so clean pages stay clean. Relaxed: the log is this thread's alone.
void restore_states(const log::Segment& segment) {
  const log::DeliveryTable table(segment, format::list_table);
  for (std::uint32_t index = 0; index < table.size(); ++index) {
    auto& state = reinterpret_cast<format::ElementState&>(table.at(index));
    if ((state.taken.load(relaxed) & format::taken_until_reboot) != 0)
      state.taken.store(0, relaxed);
    for (auto& skip : state.skip) {
      if (skip.load(relaxed) != 0) skip.store(0, relaxed);
    }
  }
}

}  // namespace

void recover(Log& log) {
  const SegmentRef tail = log::tail_ref(log);
  log::for_each_sealed(log, tail.sequence, [&](const log::Sealed& sealed) {
    restore_states({log, sealed.ref});
  });
  restore_states({log, tail});
  // The table of move intents has lost its pages already, and the next move makes another.
  os::clear_bytes(std::as_writable_bytes(std::span(&header_of(log), 1)));
  adopt(log);
  if (length(log) == 0) log.header().deadline.store(0, relaxed);
}

}  // namespace shmq::list
