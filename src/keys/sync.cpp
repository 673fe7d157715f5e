#include "keys/sync.hpp"

#include "keys/recovery.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"
#include "peers/deferral.hpp"
#include "peers/syncing.hpp"

namespace shmq::keys {
namespace {

format::SyncState& sync_state(const peers::Peer& peer) { return peer.shared().keys.strings; }

std::string strings_path(const peers::Peer& peer) {
  return peer.directory().path() / format::strings_file_name;
}

bool is_synced(const Table& table) {
  const format::StringsHeader& header = table.header();  // SYNC(sync): both loads.
  return header.is_named.load(seq_cst) != 0 && header.synced_end.load(seq_cst) >= table.end();
}

void sync_write(Strings& strings) {
  try {
    const auto table = strings.current();
    if (!table || !is_synced(*table)) sync_strings(strings);
  } catch (const Error& error) {
    if (os::is_callers_fault(error)) peers::fail_unsynced(error);
    throw;
  }
  check_syncs(strings);
}

}  // namespace

void check_syncs(const Strings& strings) {
  const peers::Peer& peer = strings.peer();
  // SYNC(sync). check_not_failed() tests this too, but its path is costly to build.
  if (peer.is_durable() && sync_state(peer).clock.failed.load(seq_cst) != 0) {
    peers::check_not_failed(sync_state(peer).clock, strings_path(peer));
  }
}

void make_durable(Strings& strings) {
  peers::Peer& peer = strings.peer();
  if (!peer.is_durable()) return;
  if (peers::wants_sync_after_write(peer, sync_state(peer).clock, strings.flush_request)) {
    if (peers::Deferral* const deferral = peers::Deferral::of(peer)) {
      deferral->add(&strings, peers::Change::other,
                    [&] { return [&strings] { sync_write(strings); }; });
    } else {
      sync_write(strings);
    }
  }
  check_syncs(strings);
}

// If the file is replaced meanwhile, its successor holds the same by K1.
void sync_strings(Strings& strings) {
  const peers::Peer& peer = strings.peer();
  if (!peer.is_durable()) return;
  peers::share_sync(sync_state(peer), strings_path(peer), [&] {
    const auto table = strings.current();
    if (!table) return os::sync(peer.directory());
    format::StringsHeader& header = table->header();  // SYNC(sync): every access.
    const std::uint64_t end = table->end();
    os::sync(table->file());
    if (header.is_named.load(seq_cst) == 0) {
      os::sync(peer.directory());
      header.is_named.store(1, seq_cst);
    }
    header.synced_end.raise(end);
  });
}

void sync_with_mark(Strings& strings) {
  if (!strings.peer().is_durable()) return;
  sync_strings(strings);
  if (const auto table = strings.current()) sync_file(strings.peer(), *table);
}

std::shared_ptr<peers::FlushRequest> make_flush_request(peers::Peer& peer) {
  return std::make_shared<peers::FlushRequest>([&peer] {
    return peers::flush_when_due(
        peer, [&peer] { return &sync_state(peer).clock; },
        [&peer] {
          Strings own(peer);
          sync_strings(own);
        });
  });
}

void sync_if_overdue(Strings& strings) noexcept {
  const peers::Peer& peer = strings.peer();
  if (!peer.is_durable()) return;
  peer.do_housekeeping([&] {
    if (peers::is_sync_overdue(peer, sync_state(peer).clock)) sync_strings(strings);
  });
}

void sync_if_dirty(Strings& strings) noexcept {
  if (sync_state(strings.peer()).clock.dirty.load(seq_cst) == 0) return;  // SYNC(sync)
  strings.peer().after_commit([&] { sync_strings(strings); });
}

}  // namespace shmq::keys
