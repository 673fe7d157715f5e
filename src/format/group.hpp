// A group's block (cursor, name, consumers), and its delivery table beside each segment.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <shmq/options.hpp>

#include "format/shared.hpp"
#include "format/stream_file.hpp"

namespace shmq::format {

/// Names one consumer: its index in the group's table, and that entry's generation.
using Owner = std::uint64_t;
using OwnerIndex = Bits<0, 11>;
using OwnerGeneration = Bits<11, 25>;
static_assert(OwnerIndex::max + 1 == limits::consumers_per_group);

/// The generation's top bit marks a pending entry that has no consumer. The other bits then say
/// why, and in which incarnation of the group, since the next one inherits the delivery states.
using UnownedWhy = Bits<0, 2>;
using UnownedIncarnation = Bits<2, 33>;
using UnownedFlag = Bits<35, 1>;
inline constexpr std::uint64_t max_generation = OwnerGeneration::max / 2;

enum class Why : std::uint8_t {
  released = 0,   // By Group::release().
  abandoned = 1,  // Its consumer died or left.
  failed = 2,     // A worker's handler threw.
  deferred = 3,   // It waits through no fault, for a time or for an earlier entry with its key.
};
constexpr bool is_unowned(Owner owner) noexcept { return UnownedFlag::get(owner) != 0; }

constexpr Owner unowned(std::uint64_t incarnation, Why why) noexcept {
  return UnownedFlag::put(1) | UnownedIncarnation::put(incarnation) |
         UnownedWhy::put(static_cast<std::uint8_t>(why));
}

/// Whether an unowned pending entry belongs to this incarnation of its group.
constexpr bool is_unowned_in(std::uint64_t incarnation, Owner owner) noexcept {
  return (owner & ~UnownedWhy::max) == unowned(incarnation, {});
}

/// Changes whenever the cursor is set rather than advanced, which flips its parity, and whenever an
/// entry is forced to be pending, which does not. Never zero.
using Epoch = std::uint32_t;

using OwnerBits = Bits<0, 36>;
using EpochBits = Bits<36, 25>;

/// A group's commit word. It says that the `last_count` entries just below `next` went to `owner`.
/// While `last_count` is zero, `owner` only counts changes.
struct Cursor {
  using NextBits = Bits<0, 56>;
  using LastCountBits = Bits<56, 8>;
  static constexpr std::uint32_t max_count = LastCountBits::max;

  Position next = 0;
  std::uint32_t last_count = 0;
  Owner owner = 0;
  Epoch epoch = 0;

  static constexpr Cursor decode(Pair pair) noexcept {
    return {NextBits::get(pair.low), LastCountBits::get32(pair.low), OwnerBits::get(pair.high),
            EpochBits::get32(pair.high)};
  }
  [[nodiscard]] constexpr Pair encode() const noexcept {
    return {NextBits::put(next) | LastCountBits::put(last_count),
            OwnerBits::put(owner) | EpochBits::put(epoch)};
  }
  [[nodiscard]] constexpr bool covers(Position position) const noexcept {
    return position < next && next - position <= last_count;
  }

  /// Checks a cursor against the word that it was decoded from. Stray bits would fail every CAS.
  [[nodiscard]] constexpr Fault check(Pair word) const noexcept {
    return encode() == word && last_count <= next ? nullptr : "a group's cursor is impossible";
  }

  /// Whether the cursor, and not the delivery state with this stamp, speaks for the entry there.
  [[nodiscard]] constexpr bool overrides(Position position, Epoch stamp) const noexcept {
    return stamp != epoch && covers(position);
  }

  /// The position in a `clear_until` hint, or zero if the hint is of another epoch.
  [[nodiscard]] constexpr Position clear_until(Pair hint) const noexcept {
    return hint.high == epoch ? std::min(hint.low, next) : 0;
  }
};

enum class DeliveryStatus : std::uint8_t {
  blank = 0,
  pending = 1,
  acknowledged = 2,
  changing = 3,  // Pending all the same. A change may be under way: see group/ledger.hpp.
  reviving = 4,  // Not pending, but about to be: see group/revival.hpp. The high word is random.
};

/// What one group has done with one entry. All zeroes is blank.
struct DeliveryState {
  using StatusBits = Bits<61, 3>;
  using TimeBits = Bits<0, 44>;
  using DeliveriesBits = Bits<44, 20>;

  DeliveryStatus status = DeliveryStatus::blank;
  Owner owner = 0;
  Epoch epoch = 0;                 // The stamp: the epoch of the delivery that it records.
  std::uint64_t delivered_ms = 0;  // If the entry is unowned: from when workers take it.
  std::uint32_t deliveries = 0;

  [[nodiscard]] constexpr bool is_pending() const noexcept {
    return status == DeliveryStatus::pending || status == DeliveryStatus::changing;
  }
  /// The low word, which is all that an acknowledgement writes.
  static constexpr std::uint64_t acknowledged_in(Epoch epoch) noexcept {
    return DeliveryState{.status = DeliveryStatus::acknowledged, .epoch = epoch}.encode().low;
  }
  static constexpr DeliveryState decode(Pair pair) noexcept {
    return {static_cast<DeliveryStatus>(StatusBits::get(pair.low)), OwnerBits::get(pair.low),
            EpochBits::get32(pair.low), TimeBits::get(pair.high), DeliveriesBits::get32(pair.high)};
  }
  [[nodiscard]] constexpr Pair encode() const noexcept {
    return {StatusBits::put(static_cast<std::uint8_t>(status)) | OwnerBits::put(owner) |
                EpochBits::put(epoch),
            TimeBits::put(delivered_ms) | DeliveriesBits::put(deliveries)};
  }
};

/// The time of a deferred entry that waits for an earlier one with its key.
inline constexpr std::uint64_t parked_ms = DeliveryState::TimeBits::max;

/// The state of an entry that was acknowledged because it had arrived in another stream. `saver` is
/// the one whose cut came before that arrival, or zero. Every other saver finds it in that stream.
constexpr DeliveryState moved_state(Epoch stamp, PeerId saver) noexcept {
  return {DeliveryStatus::acknowledged, 0, stamp, saver & DeliveryState::TimeBits::max,
          DeliveryState::DeliveriesBits::max};
}
constexpr bool has_moved_before_cut(const DeliveryState& delivery, PeerId saver) noexcept {
  const DeliveryState after = moved_state(delivery.epoch, saver);
  return delivery.status == after.status && delivery.deliveries == after.deliveries &&
         delivery.delivered_ms != after.delivered_ms;
}

/// The delivery state of an entry that the cursor overrides. The time is in the consumer's entry.
constexpr DeliveryState state_implied_by(const Cursor& cursor, std::uint64_t read_ms) noexcept {
  return {DeliveryStatus::pending, cursor.owner, cursor.epoch, read_ms, 1};
}

/// A delivery table is this header, its marks, a DeliveryTableFooter, and one SharedPair per entry,
/// which holds a DeliveryState.
struct DeliveryTableHeader {
  /// A position and an epoch: nothing from this segment's end up to there is pending. A hint.
  SharedPair clear_until;
};
static_assert(sizeof(DeliveryTableHeader) == 16);

/// The bytes just before a delivery table's first state.
struct DeliveryTableFooter {
  /// Any peer sets it if the segment is about to retire before the group has finished with it.
  Shared<std::uint32_t> retiring;
  /// In a schedule: none of the segment's entries is due before this. See jobs::earliest_hint().
  Shared<std::uint32_t> earliest;
};
static_assert(sizeof(DeliveryTableFooter) == 8);

/// A mark word holds an epoch and a bit for each of 32 blocks of delivery states: in that epoch the
/// block is behind the cursor and nothing in it is pending. A hint, which any peer may overwrite.
using MarkBits = Bits<0, 32>;
using MarkEpoch = Bits<32, 25>;
inline constexpr std::uint32_t states_per_block = 64;
inline constexpr std::uint32_t states_per_mark_word = 32 * states_per_block;

/// The bit for the block that has the delivery state with this index.
constexpr std::uint64_t mark_bit(std::uint32_t index) noexcept {
  return std::uint64_t{1} << (index % states_per_mark_word / states_per_block);
}

/// The bits of a mark word, or none if it is of another epoch.
constexpr std::uint64_t marks_in(Epoch epoch, std::uint64_t word) noexcept {
  return MarkEpoch::get(word) == epoch ? MarkBits::get(word) : 0;
}

/// No segment in an extent of this size has more entries.
constexpr std::uint32_t max_states(std::uint32_t extent_bytes) noexcept {
  return extent_bytes / 32;
}

/// The size of a delivery table up to and including its first `states` delivery states.
constexpr std::uint64_t delivery_table_bytes(std::uint32_t extent_bytes,
                                             std::uint32_t states) noexcept {
  const std::uint64_t mark_words = max_states(extent_bytes) / states_per_mark_word + 1;
  return round_up(sizeof(DeliveryTableHeader) + 8 * mark_words + sizeof(DeliveryTableFooter), 64) +
         sizeof(SharedPair) * states;
}

static_assert(delivery_table_bytes(1 << 17, 0) == 64 && delivery_table_bytes(1 << 18, 0) == 64);
static_assert(delivery_table_bytes(1 << 19, 0) == 128 && delivery_table_bytes(1 << 22, 0) == 576);

/// A name that can be read while its entry is being reused; check the entry's state afterwards.
struct SharedName {
  Shared<std::uint64_t> size;
  Shared<std::uint64_t> words[32];
};
SHMQ_ASSERT_LAYOUT(SharedName, 264, (words, 8));
static_assert(limits::group_name_bytes <= 256 && limits::consumer_name_bytes <= 256);

enum class ConsumerState : std::uint8_t { free = 0, acquired = 1, live = 2, leaving = 3 };
using ConsumerStateBits = Bits<0, 2>;
using ConsumerGenerationBits = Bits<2, 25>;
using ConsumerIncarnationBits = Bits<27, 37>;  // The group's. Another's entry counts as free.

/// The high word of a consumer's entry names a peer: while acquired, its acquirer; while live, its
/// holder, if any; while leaving, its deleter. Bit 62 has one meaning in each of those states.
using ConsumerPeer = Bits<0, 62>;
inline constexpr std::uint64_t acquired_unheld = std::uint64_t{1} << 62;
inline constexpr std::uint64_t held_by_worker = std::uint64_t{1} << 62;
inline constexpr std::uint64_t leaving_releases = std::uint64_t{1} << 62;
/// While live: the holder has destroyed its Consumer, and has not read or claimed since.
inline constexpr std::uint64_t holder_closed = std::uint64_t{1} << 63;

using DeletedGeneration = Bits<0, 25>;
using DeletedCount = Bits<25, 39>;

struct alignas(64) ConsumerSlot {
  SharedPair word;  // State, generation and incarnation; a peer and a flag. Any peer, by CAS.
  Shared<std::uint64_t> read_ms;          // When it last got new entries. Set by the consumer.
  Shared<std::uint64_t> deleted_pending;  // Of the last one deleted here. Any peer, by CAS.
  Shared<std::uint64_t> seen_ms;          // Its last try to read or claim. Set by the consumer.
  Shared<std::uint64_t> claimed_ms;       // When it last claimed an entry. Set by the consumer.
  std::byte reserved[8];
  SharedName name;  // Set by the acquirer.
};
SHMQ_ASSERT_LAYOUT(ConsumerSlot, 320, (read_ms, 16), (deleted_pending, 24), (seen_ms, 32),
                   (claimed_ms, 40), (name, 56));

inline constexpr std::uint32_t first_consumers = 8;

using JoinVersion = Bits<36, 28>;

struct SharedId {
  Shared<std::uint64_t> ms;
  Shared<std::uint64_t> seq;
};
SHMQ_ASSERT_LAYOUT(SharedId, 16, (seq, 8));

inline constexpr std::uint64_t no_read_offset = std::uint64_t{1} << 63;

/// Totals since the group was created. Any peer adds to them. They guard no data, so are relaxed.
struct GroupCounters {
  Shared<std::uint64_t> missed;           // Entries that were gone when read.
  Shared<std::uint64_t> dropped;          // Pending entries that went unacknowledged.
  Shared<std::uint64_t> dead_lettered;    // Entries that were moved to a dead-letter stream.
  Shared<std::uint64_t> drops_to_report;  // Recyclers add, and a worker takes them all by CAS.
};
SHMQ_ASSERT_LAYOUT(GroupCounters, 32, (dropped, 8), (dead_lettered, 16), (drops_to_report, 24));

/// Each mark is a version times two, plus one while it is watched: see group/change_marks.hpp.
using ChangeMark = Shared<std::uint32_t>;
inline constexpr std::uint32_t mark_is_watched = 1;
inline constexpr std::uint32_t positions_per_chunk = 4096;
inline constexpr std::uint32_t chunk_marks = 863;

struct ChangeMarks {
  ChangeMark any;                    // For the whole group. Any peer, by CAS.
  ChangeMark of_chunk[chunk_marks];  // By a chunk's number, modulo their count. Any peer, by CAS.
};
SHMQ_ASSERT_LAYOUT(ChangeMarks, 3456, (of_chunk, 4));

/// The fields marked "Admin" are written only under the log's administration lock.
struct GroupBlock {
  alignas(128) SharedPair cursor;  // A Cursor. Any peer, by CAS.
  // By the epoch's parity: the position and the epoch that it was last set to. Admin.
  SharedPair origin[2];

  // `delivered` and `read_offset` are only for show, and go by the epoch's parity.
  alignas(64) SharedPair delivered[2];  // The last ID before the last delivery. Any peer raises it.
  Shared<std::uint64_t> read_offset[2];  // From positions to "entries read". Admin.

  alignas(128) SharedId after[2];  // By the epoch's parity: IDs to skip. Admin.
  Shared<Position> reach;          // The furthest the cursor was in past epochs. Admin.
  Shared<Epoch> bumped_epoch;      // The last epoch whose version bump is done. Any peer, by CAS.
  Shared<std::uint32_t> consumer_limit;  // Any peer raises it.

  alignas(64) SharedPair clear_until;   // As in a DeliveryTableHeader, from the stream's start.
  Shared<std::uint64_t> last_admitted;  // The Owner last admitted, and a version. Any peer, by CAS.
  Shared<std::uint64_t> liveness_checked_ms;  // The last liveness check. Any worker, by CAS.
  Shared<std::uint64_t> releases;             // Rises after entries become unowned. Any peer adds.
  Shared<std::uint64_t> parkings;             // Rises after an entry is parked. Any worker adds.

  alignas(64) SharedName name;  // Admin.
  GroupCounters counters;

  ConsumerSlot consumers[limits::consumers_per_group];

  ChangeMarks changes;  // In the block's last page, which is always allocated.
};
SHMQ_ASSERT_LAYOUT(GroupBlock, 161 * page_bytes, (origin, 16), (delivered, 64), (read_offset, 96),
                   (after, 128), (reach, 160), (bumped_epoch, 168), (consumer_limit, 172),
                   (clear_until, 192), (last_admitted, 208), (liveness_checked_ms, 216),
                   (releases, 224), (parkings, 232), (name, 256), (counters, 520), (consumers, 576),
                   (changes, 160 * page_bytes + 576));

}  // namespace shmq::format
