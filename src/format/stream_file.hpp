// The fixed front of a stream's file. Segments, delivery tables and group blocks lie behind it, in
// extents. Each table is sparse: only the entries below its limit have pages.
#pragma once

#include <cstddef>
#include <cstdint>

#include <shmq/options.hpp>

#include "format/identity.hpp"
#include "format/list.hpp"
#include "format/shared.hpp"
#include "format/store_file.hpp"
#include "format/tokens.hpp"

namespace shmq::format {

/// Counts a stream's entries from 0, for ever.
using Position = std::uint64_t;
/// Counts a stream's segments from 1, for ever.
using Sequence = std::uint64_t;

inline constexpr std::uint32_t max_slots = 8192;
inline constexpr std::uint32_t first_slots = 8;
inline constexpr std::uint32_t first_hazards = 64;
inline constexpr std::uint32_t first_waiters = 6;

/// An ID in a SharedPair. Its load() is sound for one that only rises.
constexpr Pair to_pair(Id id) noexcept { return {id.seq, id.ms}; }
constexpr Id to_id(Pair pair) noexcept { return {pair.high, pair.low}; }
inline void raise_id(SharedPair& word, Id floor) noexcept {
  Pair seen = word.load();
  while (to_id(seen) < floor && !word.replace(seen, to_pair(floor))) seen = word.load();
}

/// Names a segment for good, although its slot is reused.
struct SegmentRef {
  using SlotBits = Bits<0, 13>;
  using SequenceBits = Bits<13, 51>;

  Sequence sequence = 0;
  std::uint32_t slot = 0;

  static constexpr SegmentRef decode(std::uint64_t word) noexcept {
    return {SequenceBits::get(word), SlotBits::get32(word)};
  }
  [[nodiscard]] constexpr std::uint64_t encode() const noexcept {
    return SequenceBits::put(sequence) | SlotBits::put(slot);
  }
  friend bool operator==(const SegmentRef&, const SegmentRef&) = default;
};
static_assert(SegmentRef::SlotBits::max + 1 == max_slots);

enum class SlotState : std::uint8_t {
  idle = 0,  // Reusable once no pin covers its sequence, and no saver in the high word keeps it.
  acquired = 1,  // Private to the peer in the high word.
  live = 2,      // Part of the stream. The high word is a version: see log::bump_slot_versions.
};
using SlotStateBits = Bits<0, 2>;
using SlotSequenceBits = Bits<2, 51>;

constexpr std::uint64_t slot_word(SlotState state, Sequence sequence) noexcept {
  return SlotStateBits::put(static_cast<std::uint8_t>(state)) | SlotSequenceBits::put(sequence);
}
constexpr SlotState slot_state(std::uint64_t word) noexcept {
  return static_cast<SlotState>(SlotStateBits::get(word));
}

using ExtentLog2 = Bits<0, 6>;
using ExtentPage = Bits<12, 52>;
/// A hint in the extent word: see log/stranded.hpp. Whoever pins or acquires the slot changes it.
inline constexpr std::uint64_t slot_is_stranded = std::uint64_t{1} << 6;

/// A summary of a segment's bitmap, exact while no deletion is under way. One whose deleter dies
/// stays under way for good, and so do all once their count is at its maximum.
using DeletionsDone = Bits<0, 22>;
using DeletionsUnderWay = Bits<22, 10>;

/// Holds one segment after another. All zeroes is idle with no extent.
struct alignas(64) Slot {
  SharedPair word;                // State and sequence; owner or version. Any peer, by CAS.
  Shared<Position> first;         // Of its first entry. Set by the acquirer.
  Shared<std::uint64_t> last_ms;  // Its last ID. Set by whoever finishes the seal.
  Shared<std::uint64_t> last_seq;
  Shared<std::uint64_t> extent;       // Place and size in the file. Set by the acquirer.
  Shared<std::uint32_t> allocated;    // Allocated bytes of the extent. Set by the acquirer.
  Shared<std::uint32_t> count;        // Its entries. Set by whoever finishes the seal.
  Shared<std::uint32_t> state_limit;  // Allocated states in each delivery table. Writers raise it.
  Shared<std::uint32_t> deletions;    // Zero if the bitmap is blank. Deleters, by CAS.
};
SHMQ_ASSERT_LAYOUT(Slot, 64, (first, 16), (last_ms, 24), (last_seq, 32), (extent, 40),
                   (allocated, 48), (count, 52), (state_limit, 56), (deletions, 60));

using TablePage = Bits<0, 32>;
using TableStates = Bits<32, 32>;

/// Where a slot keeps each group's delivery states, and how many are allocated. Those who pin the
/// segment raise a word by CAS; only the slot's acquirer lowers it.
struct SlotTables {
  Shared<std::uint64_t> of_group[limits::groups_per_stream];
};
static_assert(sizeof(SlotTables) == 512);

/// One pin: it keeps the memory of the segments from `lowest` to `highest` from being reused. Only
/// its owner writes it.
struct alignas(64) HazardSlot {
  Shared<PeerId> owner;             // Zero if free. Taken by CAS.
  Shared<Sequence> anchor;          // The sequence pinned.
  Shared<Sequence> lowest;          // Zero unless the pin reaches below `anchor`.
  Shared<Sequence> highest;         // Zero unless the pin reaches above `anchor`.
  Shared<std::uint64_t> intent[4];  // Of an operation on a list: see ListPhase.
};
SHMQ_ASSERT_LAYOUT(HazardSlot, 64, (anchor, 8), (lowest, 16), (highest, 24), (intent, 32));

/// In a hazard slot's `anchor`: its owner is between two calls. See log::KeptPin.
inline constexpr std::uint64_t pin_is_idle = std::uint64_t{1} << 63;

inline constexpr std::uint64_t someone_waits = 1;

/// The sleepers to ring when something happens.
struct alignas(page_bytes) WaitList {
  Shared<std::uint64_t> state;  // version << 1 | someone_waits. Any peer, by CAS.
  Shared<std::uint32_t> limit;  // How many waiters are allocated. Any peer raises it.
  std::byte reserved[4];
  Shared<std::uint64_t> waiters[limits::sleepers_per_store];  // Zero if free. Any peer, by CAS.
};
SHMQ_ASSERT_LAYOUT(WaitList, 0x11000, (limit, 8), (waiters, 16));

inline constexpr std::uint64_t group_is_live = 1;

/// Changed only under the administration lock.
struct GroupEntry {
  Shared<std::uint64_t> state;  // incarnation << 1 | group_is_live.
  Shared<std::uint64_t> block;  // Offset of its GroupBlock, kept from one incarnation to the next.
};
SHMQ_ASSERT_LAYOUT(GroupEntry, 16, (block, 8));

using SettingValue = Bits<0, 63>;
/// Set in `capacity` and `policy` once a caller has chosen the value.
inline constexpr std::uint64_t setting_chosen = std::uint64_t{1} << 63;

[[nodiscard]] constexpr Fault decode_capacity(std::uint64_t word, std::uint64_t& bytes) noexcept {
  bytes = SettingValue::get(word);
  return bytes >= limits::min_capacity && bytes <= limits::max_capacity
             ? nullptr
             : "its capacity is impossible";
}

[[nodiscard]] constexpr Fault decode_policy(std::uint64_t word, Policy& policy) noexcept {
  policy = static_cast<Policy>(SettingValue::get(word));
  return SettingValue::get(word) <= static_cast<std::uint8_t>(Policy::keep_all)
             ? nullptr
             : "its policy is unknown";
}

/// A setting that was changed on the open stream prevails over what later openers ask for.
enum class Setting : std::uint32_t { capacity = 1, policy = 2 };

/// Whether a key's log has been checked against the strings. It is decided once.
enum class Admission : std::uint32_t { undecided = 0, admitted = 1, refused = 2 };

/// Replaces a deadline that someone has seen pass, so that it can no longer be put off.
inline constexpr std::uint64_t deadline_passed = 1;

/// A log's name generation is twice the number of its renames, which wraps, plus one once it is
/// deleted. A handle belongs to one generation.
inline constexpr std::uint32_t generation_is_deleted = 1;
inline constexpr std::uint32_t generation_step = 2;

/// Which of its two names a log has.
constexpr std::size_t name_index(std::uint32_t generation) noexcept {
  return generation / generation_step % 2;
}

/// How far a rename has come, as seen from one name generation. The word is that generation less
/// one, the generation, or one more.
enum class Naming : std::uint8_t {
  incomplete,  // The other name is the last, and may still be linked.
  complete,
  proposed,  // The other name is the next, if the file is linked under it.
  later,     // The word is of a later generation, or damaged.
};
constexpr Naming naming_in(std::uint32_t generation, std::uint32_t word) noexcept {
  const std::uint32_t distance = word + 1 - (generation & ~generation_is_deleted);
  return distance < 3 ? static_cast<Naming>(distance) : Naming::later;
}

/// The last write that needed a new segment: its records with their index entries, and the low bits
/// of the position that it was to have. While the log still ends there, that write has not been
/// committed, and the observer judges by its size whether adds fail. Only for show.
using DemandBytes = Bits<0, 32>;
using DemandPosition = Bits<32, 32>;

/// What a log held at the cut. Each pair is a saver's peer ID and a value, and says nothing about
/// the cut of another saver.
struct alignas(128) LogCut {
  // Any peer sets the first four pairs by CAS, once for each cut and in this order.
  SharedPair deadline;
  SharedPair start;   // A stream's head, or a list's count of removals.
  SharedPair end;     // The tail's position.
  SharedPair newest;  // The tail's sequence, or zero if the log was no key.

  SharedPair copied;     // The saver has copied the segments below this sequence.
  SharedPair consumed;   // All groups had finished the segments below this one. Set by the saver.
  SharedPair name_size;  // Of `name_at_cut`. Set by the renamer that puts that name aside.
};
SHMQ_ASSERT_LAYOUT(LogCut, 128, (start, 16), (end, 32), (newest, 48), (copied, 64), (consumed, 80),
                   (name_size, 96));

struct alignas(page_bytes) StreamHeader {
  Identity identity;
  Shared<std::uint32_t> name_sizes[2];  // The renamer sets a size before its generation begins.
  Shared<std::uint32_t> configured;     // Bits of Setting. Any peer sets one before the setting.
  std::byte reserved[4];
  Shared<std::uint64_t> next_due;  // When to look for scheduled entries, or zero. A hint; any peer.
  Shared<std::uint64_t> companions;  // See Companions. Any peer, by CAS.

  alignas(64) Shared<std::uint64_t> tail;  // SegmentRef; may lag by one seal. Any peer, by CAS.
  Shared<std::uint64_t> capacity;          // See decode_capacity(). Set by any peer.
  Shared<std::uint64_t> policy;            // See decode_policy(). Set by any peer.
  Shared<Position> holes_end;              // No gap or deletion lies above it. Any peer raises it.
  Shared<std::uint32_t> generation;        // Bit 0 echoes a "destroyed" link. Any peer, by CAS.
  Shared<std::uint32_t> prefaulted;        // Idle segments keep their pages. Any peer sets it.
  Shared<std::uint32_t> slot_limit;        // Any peer raises it.
  Shared<std::uint32_t> hazard_limit;      // Any peer raises it.
  Shared<std::uint64_t> deadline;          // Wall-clock millisecond, or zero. Any peer, by CAS.
  Shared<Admission> admission;             // Any peer, by CAS.
  Shared<std::uint32_t> naming;            // See Naming. Any peer, by CAS.

  alignas(64) Shared<Position> head;  // Entries below it are trimmed. Any peer raises it.
  TrimMarks trims;

  alignas(64) Shared<std::uint64_t> extents_end;  // Where the next extent goes. Any peer, by CAS.
  Shared<std::uint64_t> file_size;  // A shorter file has been cut. Any peer raises it.

  SharedPair max_deleted;              // An ID, only for show. Any peer, by CAS.
  Shared<std::uint64_t> added_offset;  // Position to "entries added", for show. Set by any peer.

  Shared<std::uint64_t> refused;  // Writes that found no room, for metrics. Any peer adds.
  Shared<std::uint64_t> demand;   // See DemandBytes. Any writer stores it.
  TokenDirectory tokens;
  LogDurability durability;

  alignas(512) ListHeader list;
  LogCut cut;

  alignas(1024) GroupEntry groups[limits::groups_per_stream];
  char name[limits::stream_name_bytes];
};
SHMQ_ASSERT_LAYOUT(StreamHeader, 4096, (name_sizes, 32), (configured, 40), (next_due, 48),
                   (companions, 56), (tail, 64), (capacity, 72), (policy, 80), (holes_end, 88),
                   (generation, 96), (prefaulted, 100), (slot_limit, 104), (hazard_limit, 108),
                   (deadline, 112), (admission, 120), (naming, 124), (head, 128), (trims, 144),
                   (extents_end, 192), (file_size, 200), (max_deleted, 208), (added_offset, 224),
                   (refused, 232), (demand, 240), (tokens, 256), (durability, 384), (list, 512),
                   (cut, 768), (groups, 1024), (name, 2048));

struct StreamFront {
  StreamHeader header;
  Slot slots[max_slots];
  SlotTables delivery_tables[max_slots];
  char second_name[limits::stream_name_bytes];  // Preallocated by the first rename.
  char name_at_cut[limits::stream_name_bytes];  // See LogCut::name_size. Set by the renamer.
  // The rest means nothing once every peer has gone, and shares no page with what does.
  HazardSlot hazards[limits::pins_per_stream];
  WaitList for_entries;
  WaitList for_room;
};
SHMQ_ASSERT_LAYOUT(StreamFront, 0x5a4000, (slots, 0x1000), (delivery_tables, 0x81000),
                   (second_name, 0x481000), (name_at_cut, 0x481800), (hazards, 0x482000),
                   (for_entries, 0x582000), (for_room, 0x593000));

constexpr std::uint64_t name_offset(std::uint32_t generation) noexcept {
  return name_index(generation) == 0 ? offsetof(StreamHeader, name)
                                     : offsetof(StreamFront, second_name);
}

/// The file is mapped in zones, each ending at four times the end of the last, so that mappings
/// stay few and address space follows use. No extent straddles two.
inline constexpr unsigned zone_count = 10;
constexpr std::uint64_t zone_end(unsigned zone) noexcept {
  return std::uint64_t{16} << 20 << (2 * zone);
}
inline constexpr std::uint64_t max_file_bytes = zone_end(zone_count - 1);
constexpr std::uint64_t zone_start(unsigned zone) noexcept {
  return zone == 0 ? 0 : zone_end(zone - 1);
}
constexpr unsigned zone_of(std::uint64_t offset) noexcept {
  return static_cast<unsigned>(std::bit_width(offset / zone_end(0)) + 1) / 2;
}
static_assert(zone_of(zone_end(0) - 1) == 0 && zone_of(zone_end(0)) == 1);
static_assert(zone_of(zone_end(3) - 1) == 3 && zone_of(zone_end(3)) == 4);

}  // namespace shmq::format

namespace shmq {
using format::Position;
using format::SegmentRef;
using format::Sequence;
}  // namespace shmq
