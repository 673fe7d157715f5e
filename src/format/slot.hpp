// Decoding and checking a slot: where its segment and its delivery tables lie in the file.
#pragma once

#include "format/group.hpp"
#include "format/segment.hpp"
#include "format/stream_file.hpp"

namespace shmq::format {

inline constexpr Fault impossible_segment_size = "a segment has an impossible size";
inline constexpr Fault extent_outside_file = "an extent lies outside the file";

/// A new log's file has its front and one segment of the smallest size.
inline constexpr std::uint64_t first_file_bytes = sizeof(StreamFront) + min_segment_bytes;

/// The file offsets that a slot has for its segments.
struct Extent {
  std::uint64_t offset = 0;
  std::uint32_t size = 0;  // Zero if the slot has none yet.
};

[[nodiscard, gnu::always_inline]] inline Fault decode_extent(const Slot& slot,
                                                             Extent& extent) noexcept {
  const std::uint64_t word = slot.extent.load(relaxed);  // After SYNC(acquire) or SYNC(segment).
  const std::uint64_t size = std::uint64_t{1} << ExtentLog2::get(word);
  extent = {ExtentPage::get(word) * page_bytes, word == 0 ? 0 : static_cast<std::uint32_t>(size)};
  return word == 0 || (size >= min_segment_bytes && size <= max_segment_bytes)
             ? nullptr
             : impossible_segment_size;
}

constexpr std::uint64_t encode_extent(Extent extent) noexcept {
  return ExtentPage::put(extent.offset / page_bytes) |
         ExtentLog2::put(static_cast<unsigned>(std::countr_zero(extent.size)));
}

/// Decodes what the slot's acquirer wrote before its segment went live. SYNC(segment).
[[nodiscard, gnu::always_inline]] inline Fault decode_segment(const Slot& slot, Extent& extent,
                                                              std::uint32_t& allocated,
                                                              Position& first) noexcept {
  allocated = slot.allocated.load(relaxed);
  first = slot.first.load(relaxed);
  const bool is_sound = decode_extent(slot, extent) == nullptr && allocated != 0 &&
                        allocated % page_bytes == 0 && allocated <= extent.size &&
                        first <= Cursor::NextBits::max;
  return is_sound ? nullptr : impossible_segment_size;
}

/// Where one group's delivery table lies beside a segment.
struct DeliveryTablePlace {
  std::uint64_t offset = 0;
  std::uint32_t states = 0;  // How many have pages.
};

/// Decodes a word of SlotTables, for a slot whose extent has this size.
[[nodiscard]] constexpr Fault decode_delivery_table(std::uint64_t word, std::uint32_t extent_bytes,
                                                    DeliveryTablePlace& place) noexcept {
  place = {TablePage::get(word) * page_bytes, TableStates::get32(word)};
  return place.states <= max_states(extent_bytes) ? nullptr : "a delivery table is too long";
}

/// The file offsets that a delivery table takes beside a segment with an extent of this size.
inline std::uint64_t delivery_table_extent(std::uint32_t extent_bytes) noexcept {
  return round_up(delivery_table_bytes(extent_bytes, max_states(extent_bytes)), page_bytes);
}

}  // namespace shmq::format
