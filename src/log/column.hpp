// Columns: 16 bytes per entry for each group, beside each segment. They belong to the segment's
// slot, so one pin covers both and they are reused together. Writers back them before they commit
// the entries, or a full file system would stop the deliveries that could drain it.
#pragma once

#include <cstdint>

#include "format/group.hpp"
#include "log/segment.hpp"

namespace shmq::log {

using GroupIndex = std::uint32_t;

/// One group's cells for a pinned segment. Cells from size() up are blank and must not be touched.
class Column {
 public:
  Column() = default;
  Column(const Segment& segment, GroupIndex group) {
    Log& log = segment.log();
    const auto& word = log.front().columns[segment.ref().slot].of_group[group];
    format::ColumnPlace place;
    log.check(
        format::decode_column(word.load(seq_cst), segment.extent_bytes(), place));  // SYNC(column)
    size_ = place.cells;
    if (size_ == 0) return;
    data_ = log.at(place.offset, format::column_bytes(segment.extent_bytes(), size_));
    cells_ = reinterpret_cast<format::SharedPair*>(data_ +
                                                   format::column_bytes(segment.extent_bytes(), 0));
  }

  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept {
    return {data_, reinterpret_cast<std::byte*>(cells_ + size_)};
  }
  [[nodiscard]] format::ColumnHeader& header() const noexcept {
    return *reinterpret_cast<format::ColumnHeader*>(data_);
  }
  [[nodiscard]] format::ColumnFooter& footer() const noexcept {
    return reinterpret_cast<format::ColumnFooter*>(cells_)[-1];
  }
  /// The mark word that covers this cell.
  [[nodiscard]] format::Shared<std::uint64_t>& marks(std::uint32_t index) const noexcept {
    return reinterpret_cast<format::Shared<std::uint64_t>*>(
        data_ + sizeof(format::ColumnHeader))[index / format::cells_per_mark_word];
  }
  [[nodiscard]] format::SharedPair& cell(std::uint32_t index) const noexcept {
    return cells_[index];
  }

 private:
  std::byte* data_ = nullptr;
  format::SharedPair* cells_ = nullptr;
  std::uint32_t size_ = 0;
};

/// Makes sure that a group has at least `cells` cells beside this pinned or claimed segment.
Column back_column(const Segment& segment, GroupIndex group, std::uint32_t cells);

/// Does so for every group, and records `cells` as the slot's cell limit.
void back_columns(const Segment& segment, std::uint32_t cells);

/// For a claimed segment: blanks the columns of groups that exist and frees the others.
void blank_columns(const Segment& segment);

/// For a claimed slot with an extent of this size: frees all of its columns.
void free_columns(Log& log, std::uint32_t slot, std::uint32_t extent_bytes);

}  // namespace shmq::log
