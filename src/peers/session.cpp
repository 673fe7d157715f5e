#include "peers/session.hpp"

#include <algorithm>
#include <array>

#include "format/file_names.hpp"
#include "format/hash.hpp"
#include "os/allocation.hpp"
#include "os/byte_lock.hpp"
#include "os/disk.hpp"
#include "os/random.hpp"

namespace shmq::peers {
namespace {

// More than can attach between two of the kernel's write-backs. So no ID that an earlier boot has
// left in any file is drawn again, and all of them read as dead.
constexpr std::uint64_t peers_skipped = 1U << 20;

bool ends_with_the_boot(const std::string& name) {
  using enum format::Role;
  const format::Role role = format::role_of(name);
  return role == subscribers || role == doorbell || role == inbox || role == journal ||
         role == pending;
}

// Nobody is attached, so every access is relaxed.
void begin_session(const os::Directory& directory, const os::File& file,
                   format::StoreFile& shared) {
  const bool strings_have_failed = shared.keys.strings.clock.failed.load(relaxed) != 0;
  for (const std::string& name : directory.names()) {
    if (ends_with_the_boot(name)) directory.unlink(name);
    const format::Role role = format::role_of(name);
    if (!strings_have_failed || (role != format::Role::strings && role != format::Role::table))
      continue;
    if (const auto strings = directory.open(name)) os::forget_failed_writes(*strings);
  }
  constexpr std::uint64_t doorbells = offsetof(format::StoreFile, doorbells);
  shared.doorbell_limit.store(format::first_doorbells, relaxed);
  // The first page is cleared and kept, since a full disk might not give it back.
  os::preallocate(file, doorbells, page_bytes);
  file.write_at(doorbells, std::array<std::byte, page_bytes>{});
  os::punch(file, doorbells + page_bytes, sizeof shared.doorbells - page_bytes);
  std::ranges::fill(std::as_writable_bytes(std::span(&shared.keys, 1)), std::byte());
  shared.peers.fetch_add(peers_skipped, relaxed);
  shared.durability.session.store(os::random_word() | 1, relaxed);
  os::sync(file);
  os::sync(directory);
  os::sync_parent(directory);
}

}  // namespace

Mount this_mount(const os::File& directory) {
  const os::MountIdentity identity = os::identify_mount(directory);
  return {format::hash(identity.text) | 1, identity.is_unique};
}

void recover_store(const os::Directory& directory, const os::File& file, format::StoreFile& shared,
                   Mount mount) {
  const auto lock = os::ByteLock::take(directory, format::store_file_name, file.status().inode,
                                       format::store_recovery_byte);
  auto& word = shared.durability.boot;  // SYNC(session): all.
  if (!lock || (mount.is_unique && word.load(seq_cst) == mount.hash)) return;
  word.store(0, seq_cst);
  if (!is_session_in_use(file)) begin_session(directory, file, shared);
  word.store(mount.hash, seq_cst);
}

format::Session await_session(const os::Directory& directory, const os::File& file,
                              const format::StoreFile& shared) {
  if (shared.durability.boot.load(seq_cst) == 0) {  // SYNC(session): both.
    os::ByteLock::take(directory, format::store_file_name, file.status().inode,
                       format::store_recovery_byte);
  }
  return shared.durability.session.load(seq_cst);
}

}  // namespace shmq::peers
