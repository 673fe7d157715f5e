#include "keys/upgrade.hpp"

#include "format/strings_v2.hpp"
#include "keys/disk.hpp"
#include "keys/transaction.hpp"
#include "os/byte_lock.hpp"

namespace shmq::keys {

void upgrade_strings(peers::Peer& peer, const os::File& old) {
  const os::Directory& directory = peer.directory();
  const os::Inode inode = old.status().inode;
  const auto lock = os::ByteLock::take(directory, format::strings_file_name, inode, 0);
  if (!lock || !directory.holds(format::strings_file_name, inode)) return;

  const auto unlink_all_tables = [&] { unlink_tables(peer, [](const auto&) { return false; }); };
  unlink_all_tables();
  directory.unlink(format::old_pending_strings_name);
  peer.shared().next_deadline.store(format::deadline_passed, seq_cst);  // SYNC(deadline)
  const peers::PendingFile pending = peer.pending_file();
  try {
    Root root(peer, Root::create(peer, pending.name()));
    const auto damage = format::read_strings_v2(
        old, peer.session(), format::IfDamaged::visit_nothing,
        [&](const format::KeyContent& record) { put_record(root, record); });
    if (damage.fault != nullptr) format::fail_corrupt(old.path(), FileKind::strings, damage.fault);
    while (compact(root)) {
    }
    if (const Pin pin(&root); pin.table() != nullptr) {
      sync_table(peer, *pin.table());
      pin.table()->header().synced.store(pin.table()->catch_up().offset, relaxed);
    }
    root.shared().synced_tables.store(0, relaxed);  // So that the next writer syncs the new name.
    sync_now(peer, root.file());
  } catch (...) {
    os::best_effort(unlink_all_tables);
    throw;
  }
  directory.rename(pending.name(), format::strings_file_name);  // The commit.
}

}  // namespace shmq::keys
