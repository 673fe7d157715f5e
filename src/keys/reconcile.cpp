#include "keys/reconcile.hpp"

namespace shmq::keys {
namespace {

// Maps a log just to read its header: a log is recovered by the first to need it.
catalog::OpenLog peek_at_log(peers::Peer& peer, const std::string& file_name) {
  try {
    auto log = catalog::map_log_file(peer, key_logs(), file_name);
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

void reconcile_log(WriterLock& lock, const Log& log) {
  if (log.header().admission.load(seq_cst) == format::Admission::admitted) {  // SYNC(admission)
    if (const auto older = lock.find(RecordKind::string, log.name())) lock.erase(*older);
  }
  if (const DeadlineMs deadline = deadline_of(log)) ensure_timer(lock, log.name(), deadline);
}

}  // namespace

void reconcile(Keyspace& keyspace) noexcept {
  peers::Peer& peer = keyspace.peer;
  auto& session = peer.shared().keys.session;  // SYNC(session): every access.
  if (!peer.is_durable() || session.load(seq_cst) == peer.session()) return;
  peer.do_housekeeping([&] {
    WriterLock lock(keyspace.strings);
    if (session.load(seq_cst) == peer.session()) return;
    const bool had_strings = keyspace.strings.current() != nullptr;
    // The bound on the disk may be later than a deadline there. The next reaper corrects this one.
    peer.shared().next_deadline.store(format::deadline_passed, seq_cst);  // SYNC(deadline)
    for (const std::string& file_name : catalog::log_files(peer)) {
      if (const auto log = peek_at_log(peer, file_name)) reconcile_log(lock, *log);
    }
    if (had_strings) sync_strings(keyspace.strings);
    session.store(peer.session(), seq_cst);  // The commit.
  });
}

}  // namespace shmq::keys
