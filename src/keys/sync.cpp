#include "keys/sync.hpp"

#include "os/failure.hpp"
#include "peers/deferral.hpp"

namespace shmq::keys {
namespace {

// SYNC(sync): every access to a mark. A late store of an older mark only costs a sync.

bool is_synced(Root* root) {
  Pin pin(root);
  const ChainEnd end = pin.catch_up();
  if (root == nullptr || root->shared().synced_tables.load(seq_cst) != pin.word()) return false;
  return (pin.table() == nullptr || pin.table()->header().synced.load(seq_cst) == end.offset) &&
         (pin.parent() == nullptr || pin.parent()->header().synced.load(seq_cst) == KeyLink::seal);
}

void sync_write(Strings& strings) {
  try {
    if (!is_synced(strings.root())) sync_strings(strings);
  } catch (const Error& error) {
    if (os::is_callers_fault(error)) peers::fail_unsynced(error);
    throw;
  }
  check_syncs(strings.peer());
}

}  // namespace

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
  check_syncs(peer);
}

// A commit in a table that has been left is in the parent, or else on the disk by K2.
void sync_strings(Strings& strings) {
  const peers::Peer& peer = strings.peer();
  if (!peer.is_durable()) return;
  peers::share_sync(sync_state(peer), strings_path(peer), [&] {
    Root* const root = strings.root();
    if (root == nullptr) return os::sync(peer.directory());
    Pin pin(root);
    const ChainEnd end = pin.catch_up();
    const Table* const parent = pin.parent();
    if (parent != nullptr && parent->header().synced.load(seq_cst) != KeyLink::seal)
      sync_table(peer, *parent);
    if (pin.table() != nullptr) sync_table(peer, *pin.table());
    sync_root(pin);
    if (parent != nullptr) parent->header().synced.store(KeyLink::seal, seq_cst);
    if (pin.table() != nullptr) pin.table()->header().synced.store(end.offset, seq_cst);
  });
}

void sync_with_mark(Strings& strings) {
  if (!strings.peer().is_durable()) return;
  sync_strings(strings);
  const Pin pin(strings.root());
  for (const Table* const table : {pin.parent(), pin.table()}) {
    if (table != nullptr) sync_table(strings.peer(), *table);
  }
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
