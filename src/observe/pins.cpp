#include "observe/pins.hpp"

namespace shmq::observe {

Pins::Pins(const Site& site, const LogFile& log) {
  std::map<PeerId, bool> is_alive;
  for (const format::Seat& seat : copy_array<format::Seat>(
           log.file(), offsetof(format::StreamFront, seats),
           checked_limit(peek(log.header().seat_limit), limits::pins_per_stream))) {
    const PeerId owner = peek(seat.owner);
    if (owner == 0) continue;
    const auto [known, is_new] = is_alive.try_emplace(owner);
    if (is_new) known->second = site.is_alive(owner);
    if (!known->second) continue;
    const format::Sequence anchor = peek(seat.anchor);
    const format::Sequence lowest = peek(seat.lowest);
    ranges_[process_of(owner)].push_back(
        {lowest != 0 ? lowest : anchor, std::max(anchor, peek(seat.highest))});
    ++counts_[process_of(owner)];
    ++total_;
  }
  for (auto& [process, ranges] : ranges_) {
    std::ranges::sort(ranges, {}, &Range::lowest);
    format::Sequence highest = 0;
    for (Range& range : ranges) range.highest = highest = std::max(highest, range.highest);
  }
}

std::vector<ProcessId> Pins::of(format::Sequence sequence) const {
  std::vector<ProcessId> found;
  if (sequence == 0) return found;  // The slot has held no segment since it was last claimed.
  for (const auto& [process, ranges] : ranges_) {
    const auto above = std::ranges::upper_bound(ranges, sequence, {}, &Range::lowest);
    if (above != ranges.begin() && std::prev(above)->highest >= sequence) found.push_back(process);
  }
  return found;
}

}  // namespace shmq::observe
