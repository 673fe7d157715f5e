#include "peers/syncing.hpp"

#include <algorithm>

#include "os/clock.hpp"
#include "os/failure.hpp"
#include "os/futex.hpp"

namespace shmq::peers {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using Mode = SyncPolicy::Mode;

std::uint64_t encode_policy(const SyncPolicy& policy) {
  const milliseconds interval = policy.mode == Mode::interval ? policy.interval : milliseconds();
  return format::sync_chosen | format::SyncModeBits::put(static_cast<std::uint8_t>(policy.mode)) |
         format::SyncIntervalMs::put(static_cast<std::uint64_t>(interval.count()));
}

// The words that only steer timing are relaxed throughout.
microseconds usual_time(const format::SharedSync& shared_sync) {
  return microseconds(shared_sync.last_us.load(relaxed));
}

microseconds longest_wait(const format::SharedSync& shared_sync) {
  return std::clamp<microseconds>(4 * usual_time(shared_sync), milliseconds(5), milliseconds(500));
}

// The writers that the last sync has let go are probably about to come back. Without a wait they
// would just miss each sync, which would then serve only half of all.
void await_writers(const format::SharedSync& shared_sync) {
  const os::Instant deadline =
      os::now() + std::min<microseconds>(usual_time(shared_sync) / 2, milliseconds(1));
  while (static_cast<std::int32_t>(shared_sync.expected.load(relaxed) -
                                   shared_sync.arrived.load(relaxed)) > 0 &&
         os::now() < deadline) {
    os::yield();
  }
}

void lead(format::SharedSync& shared_sync, format::SyncClock& clock, std::uint64_t number,
          std::uint32_t served, const std::function<void()>& sync) {
  const auto ring = [&shared_sync] {
    shared_sync.bell.fetch_add(1, seq_cst);  // SYNC(sync)
    os::futex_wake_all(shared_sync.bell.atomic());
  };
  const os::Instant start = os::now();
  try {
    sync();
  } catch (const Error& error) {
    if (error.code() == Errc::sync_failed) clock.failed.store(1, seq_cst);  // SYNC(sync)
    ring();
    throw;
  }
  const auto took = std::chrono::ceil<microseconds>(os::now() - start);
  shared_sync.last_us.store(static_cast<std::uint32_t>(took.count()), relaxed);
  shared_sync.expected.store(shared_sync.arrived.load(relaxed) + served, relaxed);
  shared_sync.done.raise(number);  // SYNC(sync)
  ring();
}

}  // namespace

SyncPolicy decode_sync_policy(std::uint64_t word) noexcept {
  const auto mode = static_cast<Mode>(format::SyncModeBits::get(word));
  if (mode == Mode::never) return SyncPolicy::never();
  if (mode != Mode::interval) return SyncPolicy::always();
  return SyncPolicy::every(milliseconds(format::SyncIntervalMs::get(word)));
}

SyncPolicy sync_policy(const Peer& peer) {
  if (!peer.is_durable()) return SyncPolicy::never();
  return decode_sync_policy(peer.shared().durability.policy.load(relaxed));  // Orders nothing.
}

void check_sync_policy(const SyncPolicy& policy) {
  if (policy.mode > Mode::never ||
      (policy.mode == Mode::interval &&
       (policy.interval < milliseconds(1) || policy.interval > std::chrono::hours(24)))) {
    os::fail(Errc::invalid_argument, "a sync interval must be from a millisecond to a day");
  }
}

void set_sync_policy(Peer& peer, const SyncPolicy& policy) {
  check_sync_policy(policy);
  if (!peer.is_durable()) return;
  peer.shared().durability.policy.store(encode_policy(policy) | format::sync_configured, relaxed);
  peer.sync();
}

void adopt_sync_policy(Peer& peer, const SyncPolicy& policy) {
  if (!peer.is_durable()) return;
  std::uint64_t word = 0;
  if (peer.shared().durability.policy.compare_exchange(word, encode_policy(policy), relaxed)) {
    peer.sync();
  } else if (word != encode_policy(policy) && (word & format::sync_configured) == 0) {
    os::fail(Errc::invalid_argument,
             peer.directory().label() +
                 " has another sync policy; leave it out, or change it with set_sync_policy()");
  }
}

void check_not_failed(const format::SyncClock& clock, const std::string& path) {
  if (clock.failed.load(seq_cst) == 0) return;  // SYNC(sync)
  os::fail(Errc::sync_failed,
           "a sync of " + os::quote(path) +
               " has failed, so nothing more can be made safe there; save a snapshot to another "
               "disk, repair this one, and reboot");
}

void fail_unsynced(const Error& cause) {
  os::fail(Errc::sync_failed,
           std::string("the write has taken effect, but is not yet on the disk: ") + cause.what());
}

void share_sync(format::SharedSync& shared_sync, format::SyncClock& clock, const std::string& path,
                const std::function<void()>& sync, const std::function<bool()>& is_needless) {
  // SYNC(sync): the caller's writes precede this, and so the start of any later sync.
  const std::uint64_t needed = shared_sync.begun.load(seq_cst) + 1;
  shared_sync.arrived.fetch_add(1, relaxed);
  std::uint64_t awaited = 0;
  os::Instant deadline;
  for (bool waited_for_writers = false;;) {
    const std::uint32_t bell = shared_sync.bell.load(seq_cst);  // SYNC(sync): all three.
    const std::uint64_t done = shared_sync.done.load(seq_cst);
    const std::uint64_t begun = shared_sync.begun.load(seq_cst);
    if (done >= needed || (is_needless && is_needless())) break;
    check_not_failed(clock, path);
    if (std::exchange(awaited, begun) != begun) deadline = os::now() + longest_wait(shared_sync);
    if (begun > done && os::now() < deadline) {
      os::futex_wait(shared_sync.bell.atomic(), bell, deadline);
    } else if (!std::exchange(waited_for_writers, true)) {
      await_writers(shared_sync);
    } else if (shared_sync.begun.replace(begun, begun + 1, seq_cst)) {
      const std::uint32_t arrived = shared_sync.arrived.load(relaxed);
      const std::uint32_t served = arrived - shared_sync.served.load(relaxed);
      shared_sync.served.store(arrived, relaxed);
      lead(shared_sync, clock, begun + 1, served, sync);
      break;
    }
  }
  check_not_failed(clock, path);
}

void share_sync(format::SyncState& state, const std::string& path,
                const std::function<void()>& sync) {
  share_sync(state.shared_sync, state.clock, path, [&] {
    state.clock.synced_ms.store(os::wall_ms(), relaxed);
    // SYNC(sync): it stays dirty if we die, or if a write or another sync comes after this.
    std::uint32_t seen = state.clock.dirty.load(seq_cst);
    while (!state.clock.dirty.compare_exchange(seen, (seen | 1) + 1, seq_cst)) {
    }
    sync();
    state.clock.dirty.replace((seen | 1) + 1, 0, seq_cst);
  });
}

bool wants_sync_after_write(Peer& peer, format::SyncClock& clock,
                            const std::shared_ptr<FlushRequest>& request) {
  const Mode mode = sync_policy(peer).mode;
  if (mode != Mode::interval) return mode == Mode::always;
  if ((clock.dirty.load(seq_cst) & 1) == 0) clock.dirty.fetch_or(1, seq_cst);  // SYNC(sync)
  return is_sync_overdue(peer, clock) || !peer.flusher().submit(request);
}

std::optional<os::Instant> flush_when_due(const Peer& peer,
                                          const std::function<format::SyncClock*()>& open,
                                          const std::function<void()>& sync) noexcept {
  const milliseconds interval = std::max(sync_policy(peer).interval, milliseconds(1));
  try {
    format::SyncClock* const clock = open();
    if (clock == nullptr || clock->failed.load(seq_cst) != 0) return std::nullopt;  // SYNC(sync)
    if (is_sync_overdue(peer, *clock)) sync();
    if (clock->dirty.load(seq_cst) == 0) return std::nullopt;  // SYNC(flush)
    const auto due_ms =
        clock->synced_ms.load(relaxed) + static_cast<std::uint64_t>(interval.count());
    return std::min(os::instant_after(due_ms - 1), os::now() + interval);
  } catch (const std::exception& error) {
    // A failure of the disk is on record for the next write. One of this process may pass.
    return os::is_callers_fault(error) ? std::optional(os::now() + interval) : std::nullopt;
  }
}

bool is_sync_overdue(const Peer& peer, format::SyncClock& clock) {
  if (clock.dirty.load(seq_cst) == 0) return false;  // SYNC(sync)
  const std::uint64_t now_ms = os::wall_ms();
  const std::uint64_t last = clock.synced_ms.load(relaxed);
  const auto interval = static_cast<std::uint64_t>(sync_policy(peer).interval.count());
  return os::ms_apart(now_ms, last) >= interval && clock.synced_ms.replace(last, now_ms, relaxed);
}

}  // namespace shmq::peers
