#include "keys/recovery.hpp"

#include "keys/space.hpp"
#include "keys/sync.hpp"
#include "os/disk.hpp"
#include "peers/background.hpp"

namespace shmq::keys {
namespace {

constexpr std::uint64_t recovery_byte = 0;

// Only its header is read: a log is recovered by the first to need it.
std::unique_ptr<log::Log> peek_at_log(peers::Peer& peer, const std::string& file_name) {
  try {
    auto log = log::map_log_file(peer, key_logs, file_name);
    if (log) log->check_not_deleted();
    return log;
  } catch (const Error& error) {
    if (!is_damage(error) && error.code() != Errc::version_mismatch &&
        error.code() != Errc::stream_deleted) {
      throw;
    }
    return nullptr;
  }
}

void reconcile_log(Writing& writing, const log::Log& log) {
  if (log.header().admission.load(seq_cst) == format::Admission::admitted) {  // SYNC(veto)
    if (const auto older = writing.find(RecordKind::string, log.name())) writing.erase(*older);
  }
  if (const DeadlineMs deadline = deadline_of(log)) ensure_timer(writing, log.name(), deadline);
}

}  // namespace

// The file is this thread's alone until the commit, so the accesses before that are relaxed.
bool recover_strings(peers::Peer& peer, const Table& table) {
  const auto lock =
      os::ByteLock::take(peer.directory(), strings_name, table.inode(), recovery_byte);
  if (!lock) return false;
  if (!needs_recovery(peer, table)) return true;

  format::StringsHeader& header = table.header();
  const std::uint64_t committed = table.end();
  const bool is_from_memory = header.session.load(relaxed) == 0;
  os::read_ahead({table.at(0), committed});
  const std::uint64_t end = table.valid_end(committed);
  if (end < (is_from_memory ? committed : header.synced_end.load(relaxed))) {
    table.fail_corrupt("records that were synced are now damaged or missing");
  }

  for (auto& seat : header.seats) seat.store(0, relaxed);
  header.crowded.store(0, relaxed);
  header.is_named.store(0, relaxed);
  Editor(table).restore(end);
  os::sync(table.file());  // K3
  header.synced_end.store(end, relaxed);
  header.session.store(peer.session(), seq_cst);  // The commit. SYNC(session).
  return true;
}

void reconcile(Space& space) noexcept {
  peers::Peer& peer = space.peer;
  auto& session = peer.shared().keys.session;  // SYNC(session): all.
  if (!peer.is_durable() || session.load(seq_cst) == peer.session()) return;
  peers::do_housekeeping(peer, [&] {
    Writing writing(space.strings);
    if (session.load(seq_cst) == peer.session()) return;
    const bool had_strings = space.strings.current() != nullptr;
    // The bound on the disk may be later than a deadline there. The next reaper corrects this one.
    peer.shared().next_deadline.store(format::deadline_passed, seq_cst);  // SYNC(deadline)
    for (const std::string& file_name : log::log_files(peer, key_logs.kind)) {
      if (const auto log = peek_at_log(peer, file_name)) reconcile_log(writing, *log);
    }
    if (had_strings) sync_strings(space.strings);
    session.store(peer.session(), seq_cst);  // The commit.
  });
}

}  // namespace shmq::keys
