// The file that every store has one of: peer IDs, and the doorbells that sleepers wait on.
#pragma once

#include <cstddef>
#include <cstdint>

#include <shmq/options.hpp>

#include "format/durability.hpp"
#include "format/identity.hpp"
#include "format/shared.hpp"

namespace shmq::format {

/// One attachment of one process, never used twice; zero is no peer. The peer lives exactly as long
/// as the byte at this offset of the store file is locked.
using PeerId = std::uint64_t;
using PeerPid = Bits<0, 22>;  // As the peer sees it. Only for messages.
using PeerNumber = Bits<22, 40>;

/// Numbers start at 1, so this one is never alive.
inline constexpr PeerId dead_peer = 1;
inline constexpr PeerId lowest_peer = PeerNumber::put(1);

/// Whether it has no bits beyond a PID and a number.
constexpr bool is_possible_peer(PeerId id) noexcept { return PeerNumber::get(id) == id >> 22; }

/// One sleeping thread, or one event loop.
struct alignas(64) Doorbell {
  Shared<PeerId> owner;        // Taken by CAS; freed by its owner, or by any peer if that died.
  Shared<std::uint32_t> word;  // The futex: ticket << 1 | rung. The owner arms; ringers CAS.
  Shared<std::uint32_t> has_notifier;     // Whether a ring goes to a FIFO. Set by the owner.
  Shared<std::uint32_t> deadline_ticket;  // Ticket to ring for a nearer deadline. Set by the owner.
  // The rest is for a ready set: see peers/ready_set.hpp.
  Shared<std::uint32_t> ready_set;  // Its generation, or zero if it is none. Set by the owner.
  Shared<std::uint64_t> forward;    // The ticket to ring in turn, or zero. Set by the owner.
  SharedPair tags;  // A bit for each rung tag's row, and one for its column. Any peer, by CAS.
  std::byte reserved[16];
};
SHMQ_ASSERT_LAYOUT(Doorbell, 64, (word, 8), (has_notifier, 12), (deadline_ticket, 16),
                   (ready_set, 20), (forward, 24), (tags, 32));

/// A waiter's word in a wait list.
using WaiterTicket = Bits<0, 31>;
using WaiterDoorbell = Bits<31, 13>;
using WaiterAudience = Bits<44, 7>;  // 0: always rung. Else 1 + a group's index: one is rung.
using WaiterTag = Bits<51, 13>;      // 0: a sleeper. Else 1 + a tag in the doorbell's ready set.
static_assert(WaiterDoorbell::max + 1 == limits::sleepers_per_store);
using ReadySetGeneration = Bits<16, 15>;  // In the WaiterTicket of a word with a tag.
inline constexpr std::uint32_t ready_set_tags = 64 * 64;

inline constexpr std::uint32_t rung = 1;
inline constexpr std::uint32_t first_doorbells = 16;

using FailureCode = Bits<0, 15>;
using FailureIsErrno = Bits<15, 1>;  // Otherwise the code is an Errc.
using FailureMs = Bits<16, 44>;

/// Failures that no call has reported: see Peer::after_commit(). Any peer writes both words.
struct BackgroundFailures {
  Shared<std::uint64_t> count;
  Shared<std::uint64_t> last;  // FailureCode, FailureIsErrno and FailureMs.
};
SHMQ_ASSERT_LAYOUT(BackgroundFailures, 16, (last, 8));

/// The store's part of a snapshot's cut: see log/cut.hpp. Each word is a saver's peer ID, or zero.
struct StoreCut {
  Shared<std::uint64_t> saver;  // Its cut is in force. The saver sets it; any peer clears it.
  Shared<std::uint64_t> short_of_space;  // Space ran out during its cut. Any peer sets it.
};
SHMQ_ASSERT_LAYOUT(StoreCut, 16, (short_of_space, 8));

/// The bytes of the store file that are locked for other purposes than a peer's liveness.
inline constexpr std::uint64_t store_recovery_byte = 0;
inline constexpr std::uint64_t loader_byte = 2;  // A lock on byte 1 would make dead_peer alive.
inline constexpr std::uint64_t saver_byte = 3;
inline constexpr std::uint64_t session_byte = 4;
inline constexpr std::uint64_t renamer_byte = 5;

struct StoreFile {
  Identity identity;
  std::byte reserved[32];

  alignas(64) Shared<std::uint64_t> peers;  // How many have attached. Any peer adds.
  Shared<std::uint32_t> doorbell_limit;     // How many are allocated. Any peer raises it.

  alignas(64) Shared<std::uint32_t> tickets;  // Orders sleepers. Any peer adds; wraps.

  alignas(64) Shared<std::uint64_t> lists_made;  // Files for lists, ever. Any peer adds.
  Shared<std::uint64_t> next_list_sweep;         // A value of `lists_made`. Any peer raises it.
  Shared<std::uint64_t> renames;  // Rises before a renamed log loses its old name. Any peer adds.
  // A hint: unless it is zero, a file may be under a temporary name. Any peer adds or clears.
  Shared<std::uint64_t> pending_files;
  BackgroundFailures failures;

  alignas(256) Shared<std::uint32_t> key_events;  // See key_events.hpp. Set by any peer.
  Shared<std::uint64_t> next_deadline;            // A DeadlineBound for all keys. Any peer, by CAS.
  StoreCut cut;
  alignas(64) std::byte unused[64];  // Format 2 may have left a peer ID here.

  StoreDurability durability;
  KeysDurability keys;

  alignas(page_bytes) Doorbell doorbells[limits::sleepers_per_store];
};
SHMQ_ASSERT_LAYOUT(StoreFile, 0x81000, (peers, 64), (doorbell_limit, 72), (tickets, 128),
                   (lists_made, 192), (next_list_sweep, 200), (renames, 208), (pending_files, 216),
                   (failures, 224), (key_events, 256), (next_deadline, 264), (cut, 272),
                   (durability, 384), (keys, 448), (doorbells, 4096));

/// The part of the store file that has pages, if it has this many doorbells.
constexpr std::uint64_t store_file_bytes(std::uint32_t doorbells) noexcept {
  return offsetof(StoreFile, doorbells) + doorbells * sizeof(Doorbell);
}

[[nodiscard]] constexpr Fault check_doorbell_limit(std::uint32_t limit,
                                                   std::uint64_t file_size) noexcept {
  const bool is_sound = limit >= first_doorbells && limit <= limits::sleepers_per_store &&
                        file_size >= store_file_bytes(limit);
  return is_sound ? nullptr : "it is shorter than its doorbells";
}

/// Pages after the doorbells that nobody reads or writes: see Peer::keep_reserve().
inline constexpr std::uint64_t reserve_offset = 0x90000;
inline constexpr std::uint64_t reserve_bytes = 4 * page_bytes;
static_assert(sizeof(StoreFile) <= reserve_offset);

}  // namespace shmq::format

namespace shmq {
using format::PeerId;
}  // namespace shmq
