// The file that every store has one of: peer IDs, and the doorbells that sleepers wait on.
#pragma once

#include <cstddef>
#include <cstdint>

#include <shmq/options.hpp>

#include "format/durability.hpp"
#include "format/identity.hpp"
#include "format/shared.hpp"

namespace shmq::format {

/// One attachment of one process, never used twice; zero is nobody. The peer lives exactly as long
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
  Shared<PeerId> owner;        // Taken by CAS; freed by its owner, or by anyone once that is dead.
  Shared<std::uint32_t> word;  // The futex: ticket << 1 | rung. Owner arms; anyone rings, by CAS.
  Shared<std::uint32_t> has_notifier;  // Whether a ring goes to a FIFO instead. The owner.
  Shared<std::uint32_t> keeps_time;    // The ticket to ring for a nearer deadline. The owner.
  std::byte reserved[44];
};
SHMQ_ASSERT_LAYOUT(Doorbell, 64, (word, 8), (has_notifier, 12), (keeps_time, 16));

inline constexpr std::uint32_t rung = 1;
inline constexpr std::uint32_t first_doorbells = 16;

using FailureCode = Bits<0, 15>;
using FailureIsErrno = Bits<15, 1>;  // Otherwise the code is an Errc.
using FailureMs = Bits<16, 44>;

/// Failures that no call has reported: see peers/background.hpp. Anyone writes both words.
struct BackgroundFailures {
  Shared<std::uint64_t> count;
  Shared<std::uint64_t> last;  // The three fields above.
};
SHMQ_ASSERT_LAYOUT(BackgroundFailures, 16, (last, 8));

/// Both words hold the peer ID of a saver, or zero.
struct StoreCut {
  Shared<std::uint64_t> saver;     // Its cut is in force. The saver sets it; anyone clears it.
  Shared<std::uint64_t> squeezed;  // A writer has run out of space during its cut. Anyone sets it.
};
SHMQ_ASSERT_LAYOUT(StoreCut, 16, (squeezed, 8));

/// The bytes of the store file that are locked for other purposes than a peer's life.
inline constexpr std::uint64_t store_recovery_byte = 0;
inline constexpr std::uint64_t loader_byte = 2;  // Byte 1 would bring dead_peer to life.
inline constexpr std::uint64_t saver_byte = 3;
inline constexpr std::uint64_t session_byte = 4;

struct StoreFile {
  Identity identity;
  std::byte reserved[32];

  alignas(64) Shared<std::uint64_t> peers;  // How many have attached. Anyone adds.
  Shared<std::uint32_t> doorbell_limit;     // How many are backed. Anyone raises.

  alignas(64) Shared<std::uint32_t> tickets;  // Orders sleepers. Anyone adds; wraps.

  alignas(64) Shared<std::uint64_t> lists_made;  // Files for lists, ever. Anyone adds.
  Shared<std::uint64_t> next_list_sweep;         // In those terms. Anyone raises.
  Shared<std::uint64_t> renames;  // Rises before a renamed log loses its old name. Anyone adds.
  // A hint: unless it is zero, a file may be under a temporary name. Anyone adds or clears.
  Shared<std::uint64_t> pending_files;
  BackgroundFailures failures;

  alignas(256) Shared<std::uint32_t> key_events;  // See key_events.hpp. Anyone.
  Shared<std::uint64_t> next_deadline;  // No key's is nearer; or zero. The strings' writer.
  StoreCut cut;
  alignas(64) Shared<PeerId> strings_writer;  // A lock; zero if free. Taken by CAS.

  StoreDurability durability;
  KeysDurability keys;

  alignas(page_bytes) Doorbell doorbells[limits::sleepers_per_store];
};
SHMQ_ASSERT_LAYOUT(StoreFile, 0x81000, (peers, 64), (doorbell_limit, 72), (tickets, 128),
                   (lists_made, 192), (next_list_sweep, 200), (renames, 208), (pending_files, 216),
                   (failures, 224), (key_events, 256), (next_deadline, 264), (cut, 272),
                   (strings_writer, 320), (durability, 384), (keys, 448), (doorbells, 4096));

/// Pages after the doorbells that nobody reads or writes: see Peer::keep_reserve().
inline constexpr std::uint64_t reserve_offset = 0x90000;
inline constexpr std::uint64_t reserve_bytes = 4 * page_bytes;
static_assert(sizeof(StoreFile) <= reserve_offset);

}  // namespace shmq::format

namespace shmq {
using format::PeerId;
}  // namespace shmq
