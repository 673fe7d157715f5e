#include "observe/pins.hpp"

namespace shmq::observe {

Pins::Pins(const ObservedStore& observed, const LogFile& log) {
  std::map<PeerId, bool> is_alive;
  for (const format::HazardSlot& hazard : copy_array<format::HazardSlot>(
           log.file(), offsetof(format::StreamFront, hazards),
           checked_limit(peek(log.header().hazard_limit), limits::pins_per_stream))) {
    const PeerId owner = peek(hazard.owner);
    if (owner == 0) continue;
    const auto [known, is_new] = is_alive.try_emplace(owner);
    if (is_new) known->second = observed.is_alive(owner);
    if (!known->second) continue;
    const Sequence anchor = peek(hazard.anchor);
    const Sequence lowest = peek(hazard.lowest);
    ranges_[process_of(owner)].push_back(
        {lowest != 0 ? lowest : anchor, std::max(anchor, peek(hazard.highest))});
    ++counts_[process_of(owner)];
    ++total_;
  }
  for (auto& [process, ranges] : ranges_) {
    std::ranges::sort(ranges, {}, &Range::lowest);
    Sequence highest = 0;
    for (Range& range : ranges) range.highest = highest = std::max(highest, range.highest);
  }
}

std::vector<ProcessId> Pins::of(Sequence sequence) const {
  std::vector<ProcessId> found;
  if (sequence == 0) return found;  // The slot has held no segment since it was last claimed.
  for (const auto& [process, ranges] : ranges_) {
    const auto above = std::ranges::upper_bound(ranges, sequence, {}, &Range::lowest);
    if (above != ranges.begin() && std::prev(above)->highest >= sequence) found.push_back(process);
  }
  return found;
}

}  // namespace shmq::observe
