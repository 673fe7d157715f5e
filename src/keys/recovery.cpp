#include "keys/recovery.hpp"

#include "keys/editor.hpp"
#include "os/byte_lock.hpp"
#include "os/disk.hpp"

namespace shmq::keys {
namespace {

constexpr std::uint64_t recovery_byte = 0;

template <class Sync>
void remembering_failure(const peers::Peer& peer, Sync sync) {
  if (!peer.is_durable()) return;
  try {
    sync();
  } catch (const Error&) {
    peer.shared().keys.strings.clock.failed.store(1, seq_cst);  // SYNC(sync)
    throw;
  }
}

}  // namespace

// The file is this thread's alone until the commit, so the accesses before that are relaxed.
bool recover_strings(peers::Peer& peer, const Table& table) {
  // SYNC(session): both loads.
  if (!peer.is_durable() || table.header().session.load(seq_cst) == peer.session()) return true;
  const auto lock =
      os::ByteLock::take(peer.directory(), format::strings_file_name, table.inode(), recovery_byte);
  if (!lock) return false;
  if (table.header().session.load(seq_cst) == peer.session()) return true;

  format::StringsHeader& header = table.header();
  const std::uint64_t committed = table.end();
  const bool is_from_memory = header.session.load(relaxed) == 0;
  os::read_ahead({table.at(0), committed});
  const std::uint64_t end = table.valid_end(committed);
  if (end < (is_from_memory ? committed : header.synced_end.load(relaxed))) {
    table.fail_corrupt("records that were synced are now damaged or missing");
  }

  for (auto& reader_slot : header.reader_slots) reader_slot.store(0, relaxed);
  header.has_untracked_reader.store(0, relaxed);
  header.is_named.store(0, relaxed);
  Editor(table).restore(end);
  os::sync(table.file());  // K3
  header.synced_end.store(end, relaxed);
  header.session.store(peer.session(), seq_cst);  // The commit. SYNC(session).
  return true;
}

void sync_names(const peers::Peer& peer) {
  remembering_failure(peer, [&] { os::sync(peer.directory()); });
}

void sync_file(const peers::Peer& peer, const Table& table) {
  remembering_failure(peer, [&] { os::sync(table.file()); });
}

}  // namespace shmq::keys
