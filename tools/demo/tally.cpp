#include "demo/tally.hpp"

#include <optional>

namespace shmq::demo {

bool Counts::are_right(std::uint64_t entries, std::uint64_t held) const {
  return added == entries && acknowledged == entries && redelivered == held && lost == 0 &&
         duplicated == 0 && damaged == 0;
}

void Tally::note_added(std::uint64_t number) { added_[number] = true; }

void Tally::note_received(std::span<const std::byte> bytes, Clock::time_point when,
                          bool acknowledged) {
  const std::optional<Payload> payload = Payload::verify(bytes);
  if (!payload || payload->number() >= outcomes_.size()) {
    ++damaged_[0];
    return;
  }
  Outcome& outcome = outcomes_[payload->number()];
  if (++outcome.receipts == 1) outcome.delay = when - payload->sent();
  if (acknowledged) ++outcome.acks;
}

Counts Tally::count() const {
  Counts counts{.damaged = damaged_[0]};
  for (std::size_t number = 0; number < outcomes_.size(); ++number) {
    const Outcome& outcome = outcomes_[number];
    if (added_[number]) ++counts.added;
    if (outcome.acks > 0) ++counts.acknowledged;
    if (outcome.receipts > 1) ++counts.redelivered;
    if (added_[number] && outcome.acks == 0) ++counts.lost;
    if (outcome.acks > 1) ++counts.duplicated;
    if (!added_[number] && outcome.receipts > 0) ++counts.damaged;
  }
  return counts;
}

std::vector<Clock::duration> Tally::delays() const {
  std::vector<Clock::duration> delays;
  delays.reserve(outcomes_.size());
  for (const Outcome& outcome : outcomes_) {
    if (outcome.receipts > 0) delays.push_back(outcome.delay);
  }
  return delays;
}

}  // namespace shmq::demo
