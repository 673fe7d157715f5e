// Delivery tables: 16 bytes per entry for each group, beside each segment. They belong to its slot,
// so one pin covers both and they are reused together. Writers preallocate them before they commit
// the entries, or a full file system would stop the deliveries that could drain it.
#pragma once

#include <cstdint>

#include "format/group.hpp"
#include "log/segment.hpp"

namespace shmq::log {

using GroupIndex = std::uint32_t;

/// One group's table for a pinned segment. States from size() up are blank; do not touch them.
class DeliveryTable {
 public:
  DeliveryTable() = default;
  DeliveryTable(const Segment& segment, GroupIndex group) {
    Log& log = segment.log();
    const auto& word = log.front().delivery_tables[segment.ref().slot].of_group[group];
    format::DeliveryTablePlace place;
    const std::uint64_t seen = word.load(seq_cst);  // SYNC(table)
    log.check(format::decode_delivery_table(seen, segment.extent_bytes(), place));
    size_ = place.states;
    if (size_ == 0) return;
    data_ = log.at(place.offset, format::delivery_table_bytes(segment.extent_bytes(), size_));
    states_ = reinterpret_cast<format::SharedPair*>(
        data_ + format::delivery_table_bytes(segment.extent_bytes(), 0));
  }

  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept {
    return {data_, reinterpret_cast<std::byte*>(states_ + size_)};
  }
  [[nodiscard]] format::DeliveryTableHeader& header() const noexcept {
    return *reinterpret_cast<format::DeliveryTableHeader*>(data_);
  }
  [[nodiscard]] format::DeliveryTableFooter& footer() const noexcept {
    return reinterpret_cast<format::DeliveryTableFooter*>(states_)[-1];
  }
  /// The mark word that covers the delivery state with this index.
  [[nodiscard]] format::Shared<std::uint64_t>& marks(std::uint32_t index) const noexcept {
    return reinterpret_cast<format::Shared<std::uint64_t>*>(
        data_ + sizeof(format::DeliveryTableHeader))[index / format::states_per_mark_word];
  }
  [[nodiscard]] format::SharedPair& at(std::uint32_t index) const noexcept {
    return states_[index];
  }

 private:
  std::byte* data_ = nullptr;
  format::SharedPair* states_ = nullptr;
  std::uint32_t size_ = 0;
};

/// Makes sure that a group has at least `states` states beside a pinned or acquired segment.
DeliveryTable preallocate_table(const Segment& segment, GroupIndex group, std::uint32_t states);

/// Calls preallocate_table() for every group, and raises the slot's state limit to `states`.
void preallocate_tables(const Segment& segment, std::uint32_t states);

/// For an acquired segment: blanks the tables of groups that exist, and frees the others.
void blank_tables(const Segment& segment);

/// For an acquired slot with an extent of this size: frees all of its delivery tables.
void free_tables(Log& log, std::uint32_t slot, std::uint32_t extent_bytes);

}  // namespace shmq::log
