#include "jobs/timetable.hpp"

#include <algorithm>

namespace shmq::jobs {

void Timetable::Part::note(Item item) {
  if (item >= rest) return;
  earliest.insert(std::ranges::upper_bound(earliest, item, std::greater()), item);
  if (earliest.size() <= room) return;
  rest = earliest.front();
  earliest.erase(earliest.begin());
}

template <class Change>
void Timetable::change(Part& part, Change how) {
  const Sequence sequence = part.segment.sequence;
  const std::uint64_t before_ms = part.next_ms();
  how();
  if (part.next_ms() != before_ms) {
    order_.erase({before_ms, sequence});
    if (part.next_ms() != never_ms) order_.emplace(part.next_ms(), sequence);
  }
}

void Timetable::read(Part& part, group::Ledger& ledger, std::uint32_t from, Item floor) const {
  const std::uint64_t earliest_ms = for_each_waiting(
      *schedule_, ledger, from, part.count, [&](std::uint32_t index, std::uint64_t due_ms) {
        if (Item{due_ms, index} >= floor) part.note({due_ms, index});
      });
  if (from == 0 && part.is_whole) raise_earliest_hint(ledger, earliest_ms);
}

void Timetable::extend(SegmentRef ref, bool is_sealed, Position end) {
  log::Pin pin(schedule_->log());
  const auto segment = log::try_pin(pin, ref);
  if (!segment) return;
  group::Ledger ledger(*schedule_, *segment, schedule_->cursor());
  Part& part = parts_.try_emplace(ref.sequence, Part{ref}).first->second;
  change(part, [&] {
    part.is_whole = is_sealed && segment->sealed_end() <= end;
    if (part.is_whole) end = segment->sealed_end();
    const std::uint32_t from = std::exchange(
        part.count, static_cast<std::uint32_t>(end - std::min(end, segment->first())));
    if (from == 0 && part.is_whole) {
      part.rest = {earliest_hint(ledger), 0};
    } else {
      read(part, ledger, from, {0, 0});
    }
  });
}

void Timetable::catch_up(const group::View& schedule) {
  Log& log = schedule.log();
  const format::Cursor cursor = schedule.cursor();
  if (const std::pair of(log.serial(), cursor.epoch); of != of_) {
    *this = {};
    of_ = of;
  }
  schedule_ = &schedule;
  if (cursor.next == end_) return;
  const SegmentRef tail = log::tail_ref(log);
  Sequence open = tail.sequence;
  if (open_ < tail.sequence) {
    log::for_each_sealed(log, tail.sequence, [&](const log::Sealed& sealed) {
      if (sealed.ref.sequence < open_) return;
      extend(sealed.ref, true, cursor.next);
      const auto part = parts_.find(sealed.ref.sequence);
      if (part != parts_.end() && !part->second.is_whole) open = std::min(open, part->first);
    });
    std::erase_if(parts_, [&](const auto& one) {
      const Part& part = one.second;
      return part.next_ms() == never_ms && (part.is_whole || !log::is_live(log, part.segment));
    });
  }
  extend(tail, false, cursor.next);
  open_ = open;
  end_ = cursor.next;
}

std::optional<DueEntry> Timetable::first_due(std::uint64_t now_ms) {
  std::optional<DueEntry> due;
  while (!due && next_ms() <= now_ms) {
    Part& part = parts_.at(order_.begin()->second);
    log::Pin pin(schedule_->log());
    const auto segment = log::try_pin(pin, part.segment);
    change(part, [&] {
      if (!segment) return void(part = {.segment = part.segment, .is_whole = true});
      group::Ledger ledger(*schedule_, *segment, schedule_->cursor());
      if (part.earliest.empty()) {
        const Item floor = std::exchange(part.rest, {part.is_whole ? earliest_hint(ledger) : 0, 0});
        if (part.rest > floor) return;  // Other processes have delivered those before it.
        part.rest = {};
        part.room = std::min(2 * part.room, most_room);
        return read(part, ledger, 0, floor);
      }
      const Item item = part.earliest.back();
      const std::optional<std::uint64_t> due_ms = time_if_waiting(*schedule_, ledger, item.index);
      if (due_ms == item.due_ms) {
        due = {item.due_ms, {part.segment, segment->first() + item.index}};
        return;
      }
      part.earliest.pop_back();
      if (due_ms) part.note({*due_ms, item.index});
    });
  }
  return due;
}

void Timetable::take() {
  Part& part = parts_.at(order_.begin()->second);
  change(part, [&] { part.earliest.pop_back(); });
}

void Timetable::settle(std::span<const DueEntry> taken) {
  log::Pin pin(schedule_->log());
  const auto for_each_taken = [&](auto visit) {
    for (const DueEntry& entry : taken) {
      at_location(*schedule_, pin, entry.location, [&](group::Ledger& ledger, std::uint32_t index) {
        visit(parts_.at(entry.location.segment.sequence), ledger, index);
      });
    }
  };
  for_each_taken([&](Part& part, group::Ledger& ledger, std::uint32_t index) {
    if (const auto due_ms = time_if_waiting(*schedule_, ledger, index))
      change(part, [&] { part.note({*due_ms, index}); });
  });
  for_each_taken([](const Part& part, const group::Ledger& ledger, std::uint32_t /*index*/) {
    if (part.is_whole) raise_earliest_hint(ledger, part.next_ms());
  });
}

}  // namespace shmq::jobs
