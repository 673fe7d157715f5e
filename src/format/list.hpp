// What a list adds to a log: a side in each record, an element state per entry, and a state word.
//
// The records and the `taken` words are the truth. Everything else here is a hint, or describes an
// operation in progress, and is right again if it is zeroed while no peer is attached.
#pragma once

#include <cstdint>

#include <shmq/options.hpp>

#include "format/shared.hpp"

namespace shmq::format {

/// In a record's size word: it was pushed on the left.
inline constexpr std::uint32_t record_is_left = 1U << 28;

/// Element states lie in the delivery table of this group, which is live and has no block.
inline constexpr std::uint32_t list_table = 0;

using TakenCount = Bits<0, 63>;
/// The entry has moved to a list that could not be synced, so a recovery puts it back.
inline constexpr std::uint64_t taken_until_reboot = std::uint64_t{1} << 63;

struct ElementState {
  /// Zero while the entry is in the list. Then the count of removals that its own removal reached,
  /// and perhaps the flag. Set by whoever finishes that removal.
  Shared<std::uint64_t> taken;
  /// By side: this many entries, from this one down, hold no element of that side. Set by any peer.
  Shared<std::uint32_t> skip[2];
};
SHMQ_ASSERT_LAYOUT(ElementState, sizeof(SharedPair), (skip, 8));

/// What the low half of the state word says. An open operation's four words of intent are in the
/// hazard slot that the word names. `limit` is the position below which it looks at entries.
enum class ListPhase : std::uint8_t {
  unknown = 0,          // The removals have to be counted.
  closed = 1,           // The element states show every removal.
  keep = 2,             // Lowest rank, highest rank, limit: all other entries go.
  trim = 3,             // How many go on the left, how many on the right, limit. Turns into `keep`.
  remove_matching = 4,  // Side, position, limit: that entry goes, and its equals nearer that side.
  // SegmentRef, link's offset << 32 | record's, 1 + position to take, 1 + move intent.
  link = 5,
};
using ListPhaseBits = Bits<0, 3>;
/// If closed: a position that the tail had reached when the word was written.
using ListHorizon = Bits<3, 61>;
using ListEmpties = Bits<3, 1>;  // If open: it leaves the list empty.
using ListHazard = Bits<4, 14>;
using ListSerial = Bits<18, 46>;  // Keeps an open word from returning.
static_assert(ListHazard::max + 1 == limits::pins_per_stream);

/// Arrays go by side, left first.
struct alignas(128) ListHeader {
  SharedPair state;                // Phase; how many entries were ever removed. Any peer, by CAS.
  Shared<std::uint64_t> floor[2];  // The side has no element below this position. Set by any peer.
  Shared<std::uint64_t> spent[2];  // The side has no element below this sequence. Set by any peer.
  Shared<std::uint64_t> links;     // Serials for the phase `link`. Any peer adds.

  /// The side has no element in a segment above this sequence. Pushers raise it before they push.
  alignas(128) Shared<std::uint64_t> push_watermark[2];
  Shared<std::uint64_t> move_intents;  // The table's offset. Any peer sets it, once.
  Shared<std::uint32_t> move_limit;    // How many MoveIntents are allocated. Any peer raises it.
  std::uint32_t reserved;
  /// The PeerId of the last to open a handle, or zero once that has closed one. Sweeps spare the
  /// file while this peer lives. Only a hint. Any peer stores its own ID, and clears it by CAS.
  Shared<std::uint64_t> user;
};
SHMQ_ASSERT_LAYOUT(ListHeader, 256, (floor, 16), (spent, 32), (links, 48), (push_watermark, 128),
                   (move_intents, 144), (move_limit, 152), (user, 160));

inline constexpr std::uint32_t max_moves = 1024;

/// Names the other list of a move. Each of the two has one, which only its owner writes.
struct alignas(page_bytes) MoveIntent {
  Shared<std::uint64_t> owner;    // PeerId; zero if free. Taken by CAS.
  Shared<std::uint64_t> file;     // The other list's identity; zero while `name` changes.
  Shared<std::uint64_t> segment;  // In the target, the sequence linked into; else zero.
  Shared<std::uint64_t> name_size;
  Shared<std::uint64_t> name[limits::stream_name_bytes / 8];
};
SHMQ_ASSERT_LAYOUT(MoveIntent, page_bytes, (file, 8), (segment, 16), (name_size, 24), (name, 32));

}  // namespace shmq::format
