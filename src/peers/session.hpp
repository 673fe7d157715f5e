// Noticing that a store on a disk may have lost what was not synced: it has been through a reboot,
// or its volume has been mounted anew.
//
// The first to open it then begins a new session, under a lock that the kernel frees on death. That
// forgets the earlier boot's peers, doorbells and subscriptions, and each key's file is recovered
// by the first to find an older session in it. The commit is the store of the Mount's hash; whoever
// comes after a death does it all again.
//
// A container may show another boot or mount than the host's. So a session never begins while a
// peer is attached. SYNC(session): a peer attaches and then reads the boot; a recoverer clears the
// boot and then looks for peers. A forked child attaches only at its first call, and until then it
// holds the session through the shared lock on `session_byte`, which it has inherited.
#pragma once

#include "format/store_file.hpp"
#include "os/directory.hpp"

namespace shmq::peers {

struct Mount {
  std::uint64_t hash = 0;  ///< For StoreDurability::boot. Never zero.
  bool is_unique = false;  ///< See os::MountIdentity.
};

Mount this_mount(const os::File& directory);

/// Recovers a store on a disk that is not known to be intact. Waits for a rival, even a paused one.
void recover_store(const os::Directory& directory, const os::File& file, format::StoreFile& shared,
                   Mount mount);

/// Whether another description of the store file holds the session, or any peer is attached.
inline bool is_session_in_use(const os::File& file) {
  return file.is_locked_from(format::lowest_peer) || file.has_any_lock(format::session_byte);
}

/// For a peer that has just attached. Waits for a recovery that may not have seen it.
format::Session await_session(const os::Directory& directory, const os::File& file,
                              const format::StoreFile& shared);

}  // namespace shmq::peers
