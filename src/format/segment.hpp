// A segment: a header, records growing up from it, an index growing down, and a bitmap at the end.
#pragma once

#include <cstddef>
#include <cstdint>

#include <shmq/id.hpp>

#include "format/shared.hpp"

namespace shmq::format {

inline constexpr std::uint32_t min_segment_bytes = 4096;
inline constexpr std::uint32_t max_segment_bytes = 64U << 20;

/// A count of records and an offset in the segment, in one word.
struct Progress {
  std::uint32_t count = 0;
  std::uint32_t offset = 0;

  static constexpr Progress decode(std::uint64_t word) noexcept {
    return {Bits<32, 32>::get32(word), Bits<0, 32>::get32(word)};
  }
  [[nodiscard]] constexpr std::uint64_t encode() const noexcept {
    return std::uint64_t{count} << 32 | offset;
  }
};

struct alignas(64) SegmentHeader {
  Shared<std::uint64_t> taken;    // Progress: records reserved; their end. Any writer, by CAS.
  Shared<std::uint64_t> indexed;  // Progress: records indexed; the last one. A hint; any peer.
  Id base;                        // The log's last ID before this segment. Set by the acquirer.
  std::uint32_t checksum;         // On a disk: see segment_checksum(). Set by the acquirer.
  std::byte reserved[92];
};
SHMQ_ASSERT_LAYOUT(SegmentHeader, 128, (indexed, 8), (base, 16), (checksum, 32));

/// The word behind each record, and behind the segment's header, that says what follows. It changes
/// once, from empty, by CAS: that is the commit of an add, a seal or a deletion.
using Link = std::uint32_t;
inline constexpr Link link_empty = 0;
inline constexpr Link link_destroyed = 2;
constexpr Link link_sealed(std::uint32_t next_slot) noexcept { return next_slot << 3 | 1; }
constexpr bool is_sealed(Link link) noexcept { return (link & 7) == 1; }
constexpr std::uint32_t sealed_slot(Link link) noexcept { return link >> 3; }
/// Any other link is a record's offset.
constexpr bool is_record(Link link) noexcept { return link != link_empty && (link & 7) == 0; }

inline constexpr std::uint32_t first_link = sizeof(SegmentHeader);

using RecordSize = Bits<0, 26>;
/// The alignment that the payload was reserved with, for whoever copies it: see alignment_of().
using RecordAlignment = Bits<26, 2>;
constexpr std::uint32_t alignment_of(std::uint64_t alignment_class) noexcept {
  return 8U << (3 * alignment_class);  // 8, 64, 512 or 4096.
}
inline constexpr std::uint32_t record_is_raw = 1U << 31;
/// Marks each record of a batch but the first. Its `id.ms` is the offset of that first record, and
/// its `index` is how far it comes after it; its true index and ID follow from those. A writer that
/// loses the race to commit thus rewrites one header, and a long batch cannot be starved.
inline constexpr std::uint32_t record_follows = 1U << 30;
/// The body begins with a TokenIntent.
inline constexpr std::uint32_t record_has_token = 1U << 29;

/// Followed by the body, padded to 8 bytes, and then by the record's link. That link is the first
/// word of the next RecordHeader in memory, so a waiting reader gets both in one cache line. Its
/// writer sets the other fields before the commit, and nobody changes them after.
struct RecordHeader {
  Shared<Link> neighbours_link;
  std::uint32_t size;      // RecordSize, and flags.
  std::uint32_t index;     // Its position less the segment's first.
  std::uint32_t checksum;  // On a disk, in the first record of a batch: of all of it. Else zero.
  Id id;
};
SHMQ_ASSERT_LAYOUT(RecordHeader, 32, (size, 4), (index, 8), (checksum, 12), (id, 16));

/// From a record's offset to its link.
constexpr std::uint32_t record_bytes(std::uint32_t body_size) noexcept {
  return static_cast<std::uint32_t>(sizeof(RecordHeader) + round_up(body_size, 8));
}

/// Bit i is set once the record with index i has been deleted. Any peer sets it.
using BitmapWord = Shared<std::uint64_t>;

/// Where the bitmap begins in a segment of `allocated` bytes. It has a bit for each 32.
constexpr std::uint32_t bitmap_offset(std::uint32_t allocated) noexcept {
  return allocated - allocated / 256;
}

/// The offset of the record with index i is the (i + 1)th of these below the bitmap.
using IndexEntry = Shared<std::uint32_t>;

/// What must lie below the bitmap for records that end at `taken.offset`.
constexpr std::uint64_t bytes_needed(Progress taken) noexcept {
  return std::uint64_t{taken.offset} + sizeof(Link) + sizeof(IndexEntry) * taken.count;
}
constexpr bool fits(Progress taken, std::uint32_t allocated) noexcept {
  return bytes_needed(taken) <= bitmap_offset(allocated);
}
/// The least allocated size that leaves `bytes` below the bitmap.
constexpr std::uint64_t allocation_for(std::uint64_t bytes) noexcept {
  return (bytes * 256 + 254) / 255;
}

}  // namespace shmq::format
