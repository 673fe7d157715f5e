#include "keys/strings.hpp"

#include "format/strings_v2.hpp"
#include "keys/compaction.hpp"
#include "keys/disk.hpp"
#include "keys/kinds.hpp"
#include "keys/recovery.hpp"
#include "keys/upgrade.hpp"
#include "os/byte_lock.hpp"

namespace shmq::keys {

Strings::~Strings() {
  for (Opened* next = opened_.load(relaxed); next != nullptr;) {  // No other thread is left.
    delete std::exchange(next, next->older);
  }
}

Root* Strings::open() try {
  for (;;) {
    auto file = peer_.directory().open(format::strings_file_name);
    if (!file) return peer_.check_present(), nullptr;
    const format::Identity identity = format::check_identity(*file, FileKind::strings, page_bytes);
    if (identity.store != peer_.store_id()) {
      peer_.check_present();
      os::fail(Errc::foreign_file,
               os::quote(file->path()) + " was made in another store; move it back, or remove it");
    }
    if (format::is_strings_v2(identity)) {
      upgrade_strings(peer_, *file);
      continue;
    }
    static_cast<void>(peer_.guard_if_nearly_full());
    auto fresh = std::make_unique<Opened>(peer_, std::move(*file));
    if (!recover_strings(fresh->root)) continue;
    Root* known = nullptr;  // SYNC(attach): both words.
    if (!root_.compare_exchange_strong(known, &fresh->root, acq_rel)) return known;
    Opened* const kept = fresh.release();
    kept->older = opened_.exchange(kept, acq_rel);
    return &kept->root;
  }
} catch (const Error&) {
  failed_ms_.store(os::wall_ms(), relaxed);
  throw;
}

Root& Strings::ensure_root() {
  for (;;) {
    if (Root* const found = root()) return *found;
    peers::PendingFile pending = peer_.pending_file();
    Root::create(peer_, pending.name());
    pending.publish(format::strings_file_name);  // The commit.
  }
}

void Strings::check_files() {
  Root* known = known_root();
  if (known == nullptr) return;
  // SYNC(attach)
  const auto forget = [&] { root_.compare_exchange_strong(known, nullptr, acq_rel); };
  if (!peer_.directory().holds(format::strings_file_name, known->inode())) return forget();
  try {
    if (!peer_.guard_if_nearly_full()) return;
    known->restore_allocation();
    const Pin pin(known);
    for (const Table* const table : {pin.table(), pin.parent()}) {
      if (table != nullptr) table->restore_allocation(table->open());
    }
  } catch (const Error& error) {
    // A write could now raise SIGBUS. The next call opens the files again instead, and fails.
    if (error.code() != Errc::corrupt) forget();
    throw;
  }
}

void Strings::clear() {
  peer_.do_housekeeping([this] { check_files(); });
  try {
    if (Root* const found = root()) drop_tables(*found);
  } catch (const Error& error) {
    if (!bars_opening(error)) throw;
    std::unique_ptr<os::ByteLock> lock;  // Against a recovery or an upgrade.
    if (const auto file = peer_.directory().open(format::strings_file_name)) {
      const os::Inode inode = file->status().inode;
      lock = os::ByteLock::take(peer_.directory(), format::strings_file_name, inode, 0);
      if (!peer_.directory().holds(format::strings_file_name, inode)) return clear();
    }
    const std::vector<std::string> old_files = peer_.directory().names();
    peer_.directory().unlink(format::strings_file_name);  // The commit.
    sync_now(peer_, peer_.directory());                   // K3
    unlink_tables(peer_, [&](const std::string& name) {
      return std::ranges::find(old_files, name) == old_files.end();
    });
  }
}

}  // namespace shmq::keys
