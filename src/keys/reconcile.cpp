#include "keys/reconcile.hpp"

#include "keys/timers.hpp"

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

}  // namespace

void restore_names(Keyspace& keyspace, const std::function<bool()>& is_due) {
  for (const std::string& file_name : catalog::log_files(keyspace.peer)) {
    const auto log = peek_at_log(keyspace.peer, file_name);
    if (!log) continue;
    // Opening it finishes the rename, which takes the new name.
    if (log->header().naming.load(seq_cst) != log->generation())  // SYNC(generation)
      keyspace.peer.do_housekeeping(
          [&] { catalog::open_log_file(keyspace.peer, key_logs(), file_name); });
    // SYNC(admission)
    if (log->header().admission.load(seq_cst) == format::Admission::admitted) {
      take_name(keyspace, log->name(), log->header().deadline,
                [&] { return is_due() && !log->is_deleted(); });
    } else if (deadline_of(*log) != 0) {
      review_timer(keyspace, log->name());
    }
  }
}

void reconcile(Keyspace& keyspace) noexcept {
  peers::Peer& peer = keyspace.peer;
  auto& session = peer.shared().keys.session;  // SYNC(session): every access.
  const auto is_due = [&] { return session.load(seq_cst) != peer.session(); };
  peer.do_housekeeping([&] {
    // This upgrades the strings of format 2. Their damage is for the calls on strings to report.
    if (!peer.is_durable() || !is_due()) {
      os::throws(Errc::corrupt, [&] { static_cast<void>(keyspace.strings.root()); });
      return;
    }
    // The bound on the disk may be later than a deadline there. The next reaper corrects this one.
    Bound(peer.shared().next_deadline).lower(format::deadline_passed);
    static_cast<void>(keyspace.strings.root());
    restore_names(keyspace, is_due);
    if (keyspace.strings.known_root() != nullptr) sync_strings(keyspace.strings);
    session.store(peer.session(), seq_cst);  // The commit.
  });
}

}  // namespace shmq::keys
