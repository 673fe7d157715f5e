#include "catalog/open.hpp"

#include "catalog/destroy.hpp"
#include "catalog/kept_files.hpp"
#include "catalog/rename.hpp"
#include "catalog/unlink.hpp"
#include "durability/recovery.hpp"
#include "durability/sync_policy.hpp"
#include "format/slot.hpp"
#include "os/failure.hpp"

namespace shmq::catalog {
namespace {

bool has_identity(const os::Directory& directory, const std::string& file_name,
                  std::uint64_t wanted) {
  format::Identity identity{};
  try {
    if (const auto file = directory.open(file_name)) {
      file->read_start(std::as_writable_bytes(std::span(&identity, 1)));
    }
  } catch (const Error& error) {
    // Another user's file is not the one. But missing ours would make the key seem deleted.
    if (error.code() != Errc::permission_denied && os::is_callers_fault(error)) throw;
  }
  return identity.file == wanted;
}

// For a log whose name is not its file's. False if a rename has come between, so that the name has
// to be opened again.
bool check_other_name(const Log& log) {
  if (is_open_by_other_name(log)) return true;
  if (!log.is_linked() || is_open_by_other_name(log) || log.is_renamed()) return false;
  os::fail(Errc::foreign_file, os::quote(log.path()) + " holds " + log.title() +
                                   ", so it has been renamed or copied; undo that");
}

// Ends the CompanionIntent of a peer that has died. Anyone may repeat this.
void end_intent_if_abandoned(peers::Peer& peer, const std::string& file_name) {
  if (peer.is_alive(format::peer_in_name(file_name))) return;
  try {
    const auto stream = map_log_file(peer, {FileKind::stream, &log::no_retention}, file_name);
    if (stream && !destroy_companions_if_deleted(*stream)) return;
  } catch (const Error& error) {
    if (os::is_callers_fault(error)) throw;  // If the file is at fault, no later peer can do more.
  }
  peer.directory().unlink(file_name);
}

}  // namespace

OpenLog map_log_file(peers::Peer& peer, const Family& family, const std::string& file_name) {
  const auto file = peer.directory().open(file_name);
  if (!file) return nullptr;
  const format::Identity identity =
      format::check_identity(*file, family.kind, format::first_file_bytes);
  const log::Retention* const other = identity.kind == FileKind::list ? family.for_lists : nullptr;
  const log::Retention* const retention = identity.kind == family.kind ? family.retention : other;
  if (retention == nullptr) return nullptr;
  if (identity.store != peer.store_id()) {
    peer.check_present();
    os::fail(Errc::foreign_file,
             os::quote(file->path()) +
                 " was made in another store, or the file \"store\" beside it has been replaced; "
                 "move it back to its own store, or delete the stream");
  }
  OpenLog log(new Log(peer, *retention, *file, file_name));
  if (log->is_durable()) log->flush_request = durability::make_flush_request(*log);
  return log;
}

OpenLog open_log_file(peers::Peer& peer, const Family& family, const std::string& file_name) {
  while (auto log = map_log_file(peer, family, file_name)) {
    const bool by_own_name = format::log_file_name(log->kind(), log->name()) == file_name;
    if (!by_own_name && !check_other_name(*log)) continue;
    try {
      if (log->needs_recovery()) {
        destroy_companions_if_deleted(*log);  // Recovery only unlinks such a log.
        if (!durability::recover(*log)) break;
      }
      if (!is_destroyed(*log)) {
        // A rename that was under way a moment ago may have ended, and taken this name away.
        const auto open_present_name = [&] { open_log(peer, family, log->name()); };
        if (!advance_rename(*log, open_present_name) && by_own_name) return log;
      } else if (!log->is_renamed()) {
        finish_destruction(*log);
        break;
      }
    } catch (const Error& error) {
      // Whoever ends the rename unlinks the old name, through which the file had to be reopened.
      if (error.code() != Errc::removed || by_own_name || log->is_linked()) throw;
    }
  }
  return nullptr;
}

OpenLog open_log(peers::Peer& peer, const Family& family, std::string_view name) {
  auto log = open_log_file(peer, family, format::log_file_name(family.kind, name));
  if (log && log->name() != name) {
    os::fail(Errc::invalid_argument, "the name " + os::quote(name) + " has the same hash as " +
                                         log->title() + "; change it");
  }
  return log;
}

std::vector<std::string> log_files(peers::Peer& peer) {
  using format::Role;
  std::vector<std::string> files;
  for (std::string& name : peer.directory().names()) {
    const Role role = format::role_of(name);
    if (role == Role::key) {
      files.push_back(std::move(name));
    } else if (role == Role::kept) {
      peer.do_housekeeping([&] { remove_if_not_kept(peer, name); });
    } else if (role == Role::intent) {
      peer.do_housekeeping([&] { end_intent_if_abandoned(peer, name); });
    } else if (role == Role::tombstone) {
      peer.do_housekeeping([&] { unlink_tombstone(peer.directory(), name); });
    } else if (role == Role::pending) {
      peer.do_housekeeping([&] { peer.remove_if_abandoned(name); });
    }
  }
  return files;
}

void for_each_log(peers::Peer& peer, const Family& family, const std::function<void(Log&)>& visit) {
  for (const std::string& file_name : log_files(peer)) {
    if (const auto log = open_log_file(peer, family, file_name)) visit(*log);
  }
}

// A listing can miss both names of a file only if it loses one meanwhile. The count of renames
// rises before that, so the listing is then repeated.
OpenLog open_renamed(peers::Peer& peer, const Family& family, std::uint64_t identity) {
  const auto& renames = peer.shared().renames;  // SYNC(generation)
  for (std::uint64_t seen = 0; renames.load(seq_cst) != seen;) {
    seen = renames.load(seq_cst);
    for (const std::string& file_name : log_files(peer)) {
      if (!has_identity(peer.directory(), file_name, identity)) continue;
      auto log = open_log_file(peer, family, file_name);
      if (log && log->header().identity.file == identity) return log;
    }
  }
  return nullptr;
}

void CloseLog::operator()(Log* log) const noexcept {
  durability::sync_if_dirty(*log);
  delete log;
}

}  // namespace shmq::catalog
