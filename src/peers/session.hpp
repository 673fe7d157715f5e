// Noticing that a store on a disk has been through a reboot.
//
// The first to open it then begins a new session, under a lock that the kernel frees on death. That
// forgets the earlier boot's peers, doorbells and subscriptions, and each key's file is recovered
// by the first to find an older session in it. The commit is the store of the boot's ID; whoever
// comes after a death does it all again.
//
// A container may show another boot ID than the host's. So a session never begins while a peer is
// attached. SYNC(session): a peer attaches and then reads the boot; a recoverer clears the boot and
// then looks for peers.
#pragma once

#include "format/store_file.hpp"
#include "os/directory.hpp"

namespace shmq::peers {

/// The value of StoreDurability::boot in this boot.
std::uint64_t this_boot();

/// For a store on a disk that shows another boot. Waits for a rival, even a paused one.
void recover_store(const os::Directory& directory, const os::File& file, const std::string& name,
                   format::StoreFile& shared, std::uint64_t boot);

}  // namespace shmq::peers
