#include "catalog/unlink.hpp"

#include "format/hash.hpp"
#include "log/log.hpp"
#include "os/failure.hpp"
#include "peers/pending_file.hpp"

namespace shmq::catalog {
namespace {

constexpr std::uint64_t removal_byte = log::administration_byte + 1;

}  // namespace

void unlink_tombstone(const os::Directory& directory, const std::string& tombstone) {
  const auto file = directory.open(tombstone);
  if (file && !file->has_any_lock(removal_byte)) directory.unlink(tombstone);
}

// The name may have passed to another file, so the new link is checked before anyone can see it.
std::optional<bool> link_file(peers::Peer& peer, const FileLink& link, const std::string& name) {
  const os::Directory& directory = peer.directory();
  peers::PendingFile fresh = peer.pending_file();
  if (!directory.link(link.file_name, fresh.name()) || !directory.holds(fresh.name(), link.inode)) {
    return std::nullopt;
  }
  return fresh.publish(name);
}

bool unlink_file(const os::Directory& directory, const FileLink& link,
                 const std::function<bool()>& is_due) {
  const std::uint64_t of_name = format::hash(link.file_name, link.ended_by);
  const std::string tombstone = format::tombstone_file_name(of_name ^ link.inode.number);
  auto attempt = os::ByteLock::try_take(directory, link.file_name, link.inode, removal_byte,
                                        os::ByteLock::Mode::shared);
  if (attempt.failure == os::ByteLock::Failure::busy) {
    os::fail(Errc::permission_denied, "another program holds a lock on " +
                                          os::quote((directory.path() / link.file_name).native()) +
                                          "; stop it");
  }
  if (!attempt.lock) return false;
  const bool moved = directory.holds(link.file_name, link.inode) && (!is_due || is_due()) &&
                     directory.rename_if_free(link.file_name, tombstone);
  attempt.lock.reset();
  unlink_tombstone(directory, tombstone);
  return moved;
}

}  // namespace shmq::catalog
