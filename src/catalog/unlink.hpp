// Taking a name from a log's file, without waiting for anyone.
//
// A slow remover that simply unlinked the name could remove the next log of that name. So each
// renames it to a tombstone, a name that only this link gets, which works for the first remover and
// fails for the rest. Dying after that leaves the tombstone to the next listing.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "peers/peer.hpp"

namespace shmq::catalog {

struct FileLink {
  std::string file_name;
  os::Inode inode;
  /// Zero unless a rename has ended this link. Then it tells the link from others that the file has
  /// had, or will have, under the same name.
  std::uint32_t ended_by = 0;
};

/// Gives the file a further name. False if that is taken, and empty if the link has gone.
std::optional<bool> link_file(peers::Peer& peer, const FileLink& link, const std::string& name);

/// False if another peer was first. `is_due` is called once the tombstone cannot be reused.
bool unlink_file(const os::Directory& directory, const FileLink& link,
                 const std::function<bool()>& is_due = {});

/// Unlinks a tombstone, unless a remover may still be about to rename something to it.
void unlink_tombstone(const os::Directory& directory, const std::string& tombstone);

}  // namespace shmq::catalog
