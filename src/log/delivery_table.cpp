#include "log/delivery_table.hpp"

#include <algorithm>
#include <cstring>

namespace shmq::log {
namespace {

using format::delivery_table_bytes;
using format::TablePage;
using format::TableStates;

bool group_exists(const Log& log, GroupIndex group) {
  const std::uint64_t state = log.header().groups[group].state.load(seq_cst);  // SYNC(group)
  return (state & format::group_is_live) != 0;
}

// Punches the whole extent, since a peer may have died between preallocating and counting pages.
void free_table(Log& log, format::Shared<std::uint64_t>& word, std::uint32_t extent_bytes) {
  const std::uint64_t page = TablePage::get(word.load(relaxed));  // The caller owns the slot.
  if (page == 0) return;
  log.punch(page * page_bytes, format::delivery_table_extent(extent_bytes));
  word.store(TablePage::put(page), relaxed);  // Only now: states past the count must be blank.
}

}  // namespace

// Any peer can repeat each step, so dying anywhere leaves nothing to repair.
DeliveryTable preallocate_table(const Segment& segment, GroupIndex group, std::uint32_t states) {
  if (const DeliveryTable table(segment, group); table.size() >= states) return table;

  Log& log = segment.log();
  const std::uint32_t extent = segment.extent_bytes();
  if (states > format::max_states(extent)) log.fail_corrupt("a segment has too many entries");
  auto& word = log.front().delivery_tables[segment.ref().slot].of_group[group];
  std::uint64_t place = word.load(seq_cst);  // SYNC(table)
  if (place == 0) {
    const std::uint64_t fresh =
        log.allocate_extent(format::delivery_table_extent(extent)) / page_bytes;
    if (word.compare_exchange(place, TablePage::put(fresh), seq_cst)) place = fresh;
  }
  const std::uint64_t page = TablePage::get(place);
  const std::uint64_t bytes = format::round_up(delivery_table_bytes(extent, states), page_bytes);
  log.preallocate(page * page_bytes, bytes);
  const std::uint64_t allocated = std::min<std::uint64_t>(
      (bytes - delivery_table_bytes(extent, 0)) / sizeof(format::SharedPair),
      format::max_states(extent));
  word.raise(TablePage::put(page) | TableStates::put(allocated));  // SYNC(table): pages come first.

  const DeliveryTable table(segment, group);
  if (table.size() < states) log.fail_corrupt("a delivery table has shrunk");
  os::populate(table.bytes());
  return table;
}

void preallocate_tables(const Segment& segment, std::uint32_t states) {
  for (GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    if (group_exists(segment.log(), group)) preallocate_table(segment, group, states);
  }
  segment.slot().state_limit.raise(states);  // SYNC(table)
}

void blank_tables(const Segment& segment) {
  Log& log = segment.log();
  for (GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    const DeliveryTable table(segment, group);
    if (table.size() == 0) continue;
    if (group_exists(log, group)) {
      std::memset(table.bytes().data(), 0, table.bytes().size());
    } else {
      free_table(log, log.front().delivery_tables[segment.ref().slot].of_group[group],
                 segment.extent_bytes());
    }
  }
}

void free_tables(Log& log, std::uint32_t slot, std::uint32_t extent_bytes) {
  log.front().slots[slot].state_limit.store(0, relaxed);  // The caller owns the slot.
  for (auto& word : log.front().delivery_tables[slot].of_group) free_table(log, word, extent_bytes);
}

}  // namespace shmq::log
