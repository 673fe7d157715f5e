// What a store on a disk adds to the store file and to each key's log. All zeroes in memory.
#pragma once

#include <cstddef>

#include "format/shared.hpp"

namespace shmq::format {

/// Random, and never zero: names the time from one recovery of the store to the next.
using Session = std::uint64_t;

using SyncModeBits = Bits<0, 2>;
using SyncIntervalMs = Bits<2, 32>;
inline constexpr std::uint64_t sync_chosen = std::uint64_t{1} << 63;
/// The policy was set on the open store, and so prevails over what later openers ask for.
inline constexpr std::uint64_t sync_configured = std::uint64_t{1} << 62;

struct alignas(64) StoreDurability {
  Shared<std::uint64_t> boot;    // A hash of the boot and the mount; zero while in doubt.
  Shared<Session> session;       // Set, like `boot`, under the store's recovery lock.
  Shared<std::uint64_t> policy;  // SyncModeBits, SyncIntervalMs and flags. Any peer stores it.
};
SHMQ_ASSERT_LAYOUT(StoreDurability, 64, (session, 8), (policy, 16));

/// Lets writers share one kind of sync. It means nothing after a reboot.
struct SharedSync {
  Shared<std::uint64_t> begun;     // How many syncs have begun. Any peer, by CAS.
  Shared<std::uint64_t> done;      // The latest sync that has succeeded. Its leader raises it.
  Shared<std::uint32_t> bell;      // A futex, which rises after each sync.
  Shared<std::uint32_t> last_us;   // How long the last sync took.
  Shared<std::uint32_t> arrived;   // Callers so far. Any peer adds; wraps.
  Shared<std::uint32_t> expected;  // The value of `arrived` that the next sync waits for.
  Shared<std::uint32_t> served;    // The value of `arrived` when the last sync began.
  std::byte reserved[4];
};
SHMQ_ASSERT_LAYOUT(SharedSync, 40, (done, 8), (bell, 16), (arrived, 24));

/// When a file was last synced, for the interval policy, and whether a sync has failed.
struct SyncClock {
  Shared<std::uint64_t> synced_ms;  // Wall-clock millisecond. Any peer, by CAS.
  Shared<std::uint32_t> dirty;      // Writers make it odd; syncers even, and then zero.
  Shared<std::uint32_t> failed;     // Any peer sets it; only a recovery clears it.
};
SHMQ_ASSERT_LAYOUT(SyncClock, 16, (dirty, 8));

/// What a file needs to follow the store's sync policy.
struct SyncState {
  SharedSync shared_sync;
  SyncClock clock;
};
SHMQ_ASSERT_LAYOUT(SyncState, 56, (clock, 40));

/// In the store file, since the strings file comes and goes.
struct alignas(64) KeysDurability {
  Shared<Session> session;  // When strings and logs were reconciled. Any peer stores it.
  SyncState strings;
};
SHMQ_ASSERT_LAYOUT(KeysDurability, 64, (strings, 8));

/// Shares a sector with the head. A trim to a length counts on the newest entries, so if a power
/// loss takes those, the head goes back to where it was at a sync. Any peer raises each mark.
struct TrimMarks {
  SharedPair syncing;                 // The head and the tail's position as the last sync began.
  Shared<std::uint64_t> synced_head;  // The head as the last sync that has ended began.
  Shared<std::uint64_t> counted_end;  // The tail's position at the last trim to a length.
  Shared<std::uint64_t> retired_end;  // No segment above it has retired.
  std::byte reserved[8];
};
SHMQ_ASSERT_LAYOUT(TrimMarks, 48, (synced_head, 16), (counted_end, 24), (retired_end, 32));

struct alignas(64) LogDurability {
  Shared<Session> session;  // When the log was made or recovered; zero if it has no checksums.
  // Raised after a sync, so the disk's copies may be lower and are never higher.
  Shared<std::uint64_t> synced_end;   // A position: the entries below are on the disk.
  Shared<std::uint64_t> anchored;     // A sequence: slots and headers up to it are on the disk.
  Shared<std::uint64_t> synced_size;  // The file is at least this long on the disk.
  SharedSync entry_sync;
  SyncState whole;
};
SHMQ_ASSERT_LAYOUT(LogDurability, 128, (synced_end, 8), (anchored, 16), (synced_size, 24),
                   (entry_sync, 32), (whole, 72));

}  // namespace shmq::format
