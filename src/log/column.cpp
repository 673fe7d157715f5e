#include "log/column.hpp"

#include <algorithm>
#include <cstring>

namespace shmq::log {
namespace {

using format::column_bytes;
using format::ColumnCells;
using format::ColumnPage;
using format::page_bytes;

bool group_exists(const Log& log, GroupIndex group) {
  return (log.header().groups[group].state.load(seq_cst) & format::group_is_live) !=
         0;  // SYNC(group)
}

// The whole extent goes, since a peer may have died between backing pages and counting them.
void free_column(Log& log, format::Shared<std::uint64_t>& word, std::uint32_t extent_bytes) {
  const std::uint64_t page = ColumnPage::get(word.load(relaxed));  // The claim makes it ours.
  if (page == 0) return;
  log.punch(page * page_bytes, format::column_extent(extent_bytes));
  word.store(ColumnPage::put(page), relaxed);  // Only now: cells past the count must be blank.
}

}  // namespace

// Everything here can be repeated by anyone, so dying anywhere leaves nothing to repair.
Column back_column(const Segment& segment, GroupIndex group, std::uint32_t cells) {
  if (const Column column(segment, group); column.size() >= cells) return column;

  Log& log = segment.log();
  const std::uint32_t extent = segment.extent_bytes();
  if (cells > format::max_cells(extent)) log.fail_corrupt("a segment has too many entries");
  auto& word = log.front().columns[segment.ref().slot].of_group[group];
  std::uint64_t place = word.load(seq_cst);  // SYNC(column)
  if (place == 0) {
    const std::uint64_t fresh = log.allocate_extent(format::column_extent(extent)) / page_bytes;
    if (word.compare_exchange(place, ColumnPage::put(fresh), seq_cst)) place = fresh;
  }
  const std::uint64_t page = ColumnPage::get(place);
  const std::uint64_t bytes = format::round_up(column_bytes(extent, cells), page_bytes);
  log.back(page * page_bytes, bytes);
  const std::uint64_t backed = std::min<std::uint64_t>(
      (bytes - column_bytes(extent, 0)) / sizeof(format::SharedPair), format::max_cells(extent));
  word.raise(ColumnPage::put(page) | ColumnCells::put(backed));  // SYNC(column): pages come first.

  const Column column(segment, group);
  if (column.size() < cells) log.fail_corrupt("a column has shrunk");
  os::populate(column.bytes());
  return column;
}

void back_columns(const Segment& segment, std::uint32_t cells) {
  for (GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    if (group_exists(segment.log(), group)) back_column(segment, group, cells);
  }
  segment.slot().cell_limit.raise(cells);  // SYNC(column)
}

void blank_columns(const Segment& segment) {
  Log& log = segment.log();
  for (GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    const Column column(segment, group);
    if (column.size() == 0) continue;
    if (group_exists(log, group)) {
      std::memset(column.bytes().data(), 0, column.bytes().size());
    } else {
      free_column(log, log.front().columns[segment.ref().slot].of_group[group],
                  segment.extent_bytes());
    }
  }
}

void free_columns(Log& log, std::uint32_t slot, std::uint32_t extent_bytes) {
  log.front().slots[slot].cell_limit.store(0, relaxed);  // The claim makes it ours.
  for (auto& word : log.front().columns[slot].of_group) free_column(log, word, extent_bytes);
}

}  // namespace shmq::log
