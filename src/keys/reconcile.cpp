#include "keys/reconcile.hpp"

#include "catalog/open.hpp"

namespace shmq::keys {
namespace {

// Only its header is read: a log is recovered by the first to need it.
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

void reconcile_log(Writing& writing, const log::Log& log) {
  if (log.header().admission.load(seq_cst) == format::Admission::admitted) {  // SYNC(veto)
    if (const auto older = writing.find(RecordKind::string, log.name())) writing.erase(*older);
  }
  if (const DeadlineMs deadline = deadline_of(log)) ensure_timer(writing, log.name(), deadline);
}

}  // namespace

void reconcile(Space& space) noexcept {
  peers::Peer& peer = space.peer;
  auto& session = peer.shared().keys.session;  // SYNC(session): all.
  if (!peer.is_durable() || session.load(seq_cst) == peer.session()) return;
  peer.do_housekeeping([&] {
    Writing writing(space.strings);
    if (session.load(seq_cst) == peer.session()) return;
    const bool had_strings = space.strings.current() != nullptr;
    // The bound on the disk may be later than a deadline there. The next reaper corrects this one.
    peer.shared().next_deadline.store(format::deadline_passed, seq_cst);  // SYNC(deadline)
    for (const std::string& file_name : catalog::log_files(peer)) {
      if (const auto log = peek_at_log(peer, file_name)) reconcile_log(writing, *log);
    }
    if (had_strings) sync_strings(space.strings);
    session.store(peer.session(), seq_cst);  // The commit.
  });
}

}  // namespace shmq::keys
