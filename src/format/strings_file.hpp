// The one file that holds a store's strings, and the timers of its streams and lists.
//
// A header, an index, the records and a heap of deadlines follow each other. The records are the
// truth, and are only ever appended to. The index, the heap and the counts derive from them.
#pragma once

#include <cstdint>

#include "format/identity.hpp"
#include "format/shared.hpp"
#include "format/store_file.hpp"

namespace shmq::format {

enum class KeyRecordKind : std::uint8_t {
  string = 1,
  timer = 2,    // The log of this name expires no sooner than the deadline.
  removal = 3,  // Ends an earlier record. It has no name and no value.
};

/// Followed by the name and the value, padded to 8 bytes.
struct KeyRecord {
  std::uint64_t checksum;  // Of all that follows, seeded with the file's identity and the offset.
  std::uint32_t value_size;
  std::uint16_t name_size;
  KeyRecordKind kind;
  std::uint8_t commits_with_next;  // The next record commits with it, and neither counts alone.
  std::uint64_t operand;  // The deadline, or zero. In a removal, the offset of the record it ends.
};
SHMQ_ASSERT_LAYOUT(KeyRecord, 24, (value_size, 8), (name_size, 12), (kind, 14),
                   (commits_with_next, 15), (operand, 16));

constexpr std::uint64_t key_record_bytes(std::uint64_t name_and_value) noexcept {
  return sizeof(KeyRecord) + round_up(name_and_value, 8);
}

/// The halves of an index bucket and of the commit word: a file offset, and bits of a name's hash.
using KeyOffset = Bits<0, 40>;
using KeyTag = Bits<40, 24>;
inline constexpr std::uint64_t bucket_unused = 0;
inline constexpr std::uint64_t bucket_vacated = 1;

/// An item of the heap. It is stale once the index no longer leads to the record.
struct DeadlineItem {
  std::uint64_t deadline;
  std::uint64_t record;
};
SHMQ_ASSERT_LAYOUT(DeadlineItem, 16, (record, 8));

/// Only the holder of the writer lock touches these totals.
struct KeyTotals {
  std::uint64_t live_records;
  std::uint64_t live_bytes;
  std::uint64_t used_buckets;  // Vacated ones too.
  std::uint64_t deadlines;
  std::uint64_t allocated_record_bytes;
  std::uint64_t allocated_heap_bytes;
};
SHMQ_ASSERT_LAYOUT(KeyTotals, 48, (deadlines, 24));

/// The first four fields are set before the file has a name. The holder of the writer lock writes
/// the others, unless their comments say otherwise.
struct alignas(page_bytes) StringsHeader {
  Identity identity;
  std::uint64_t seed;      // Of the names' hashes.
  std::uint64_t buckets;   // A power of two.
  std::uint64_t capacity;  // Bytes for records.

  // The records' end, and the tag of the name that the writer is deciding about. Any peer may clear
  // the tag, by CAS.
  alignas(64) Shared<std::uint64_t> commit;
  Shared<std::uint64_t> indexed;   // The index covers the records below it.
  Shared<std::uint64_t> rebuilds;  // Raised before the index is cleared.
  Shared<std::uint64_t> strings;   // How many are in the index.
  Shared<std::uint32_t> retired;   // The file has lost its name. Any peer sets it.
  // Set by a reader that has found no reader slot. The file's pages must then stay.
  Shared<std::uint32_t> has_untracked_reader;

  // The next three are for a store on a disk. They share a sector with the commit word.
  Shared<Session> session;           // When the file was made or recovered; zero in memory.
  Shared<std::uint64_t> synced_end;  // The records below it are on the disk. Raised after a sync.
  Shared<std::uint32_t> is_named;    // The file's name is on the disk. Any peer sets it.

  alignas(64) KeyTotals totals;

  alignas(256) Shared<PeerId> reader_slots[480];  // Of the reads in progress. Taken by CAS.
};
SHMQ_ASSERT_LAYOUT(StringsHeader, 4096, (seed, 32), (buckets, 40), (capacity, 48), (commit, 64),
                   (indexed, 72), (rebuilds, 80), (strings, 88), (retired, 96),
                   (has_untracked_reader, 100), (session, 104), (synced_end, 112), (is_named, 120),
                   (totals, 128), (reader_slots, 256));

/// Where the parts of a strings file lie. Each begins on a page.
struct StringsLayout {
  static constexpr std::uint64_t min_buckets = page_bytes / 8;
  static constexpr std::uint64_t max_buckets = std::uint64_t{1} << 34;
  static constexpr std::uint64_t max_capacity = std::uint64_t{1} << 39;

  std::uint64_t buckets = 0;
  std::uint64_t capacity = 0;

  [[nodiscard]] constexpr bool is_possible() const noexcept {
    return std::has_single_bit(buckets) && buckets >= min_buckets && buckets <= max_buckets &&
           capacity != 0 && capacity % page_bytes == 0 && capacity <= max_capacity;
  }
  [[nodiscard]] constexpr std::uint64_t records() const noexcept {
    return sizeof(StringsHeader) + 8 * buckets;
  }
  [[nodiscard]] constexpr std::uint64_t heap() const noexcept { return records() + capacity; }
  [[nodiscard]] constexpr std::uint64_t size() const noexcept {
    return heap() + round_up(capacity / sizeof(KeyRecord) * sizeof(DeadlineItem), page_bytes);
  }
};

}  // namespace shmq::format
