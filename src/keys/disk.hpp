// The syncs that order the strings' writes on a disk, whatever the policy. In memory they do
// nothing.
//
//  K1. A table's file and name are on the disk before the root names it.
//  K2. A table has all its inherited records on the disk before the root lets its parent go.
//  K3. The root is on the disk before a table that it no longer reads is reused or removed.
// So the root on the disk leads to a table that is whole up to some commit, and from there along
// at most one seal: see recovery.hpp.
#pragma once

#include "keys/root.hpp"
#include "os/disk.hpp"
#include "peers/syncing.hpp"

namespace shmq::keys {

inline format::SyncState& sync_state(const peers::Peer& peer) { return peer.shared().keys.strings; }

inline std::string strings_path(const peers::Peer& peer) {
  return peer.directory().path() / format::strings_file_name;
}

/// Before a write: refuses it if it could not be made safe.
inline void check_syncs(const peers::Peer& peer) {
  // SYNC(sync). check_not_failed() tests this too, but its path is costly to build.
  if (peer.is_durable() && sync_state(peer).clock.failed.load(seq_cst) != 0) [[unlikely]]
    peers::check_not_failed(sync_state(peer).clock, strings_path(peer));
}

/// For a file or the directory. After a failure, later syncs and writes are refused too.
template <class File>
void sync_now(const peers::Peer& peer, const File& file) {
  if (!peer.is_durable()) return;
  check_syncs(peer);
  try {
    os::sync(file);
  } catch (const Error&) {
    sync_state(peer).clock.failed.store(1, seq_cst);  // SYNC(sync)
    throw;
  }
}

inline void sync_table(const peers::Peer& peer, const Table& table) {
  if (peer.is_durable()) sync_now(peer, table.open());
}

/// Gets the pin's word, or a later one, onto the disk.
inline void sync_root(const Pin& pin) {
  const Root& root = pin.root();
  auto& synced = root.shared().synced_tables;  // SYNC(sync): both accesses.
  if (!root.peer().is_durable() || synced.load(seq_cst) == pin.word()) return;
  sync_now(root.peer(), root.file());
  sync_now(root.peer(), root.peer().directory());
  synced.store(pin.word(), seq_cst);
}

}  // namespace shmq::keys
