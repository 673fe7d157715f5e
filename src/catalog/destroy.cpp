#include "catalog/destroy.hpp"

#include "catalog/companions.hpp"
#include "catalog/kept_files.hpp"
#include "catalog/rename.hpp"
#include "catalog/unlink.hpp"
#include "log/acquire.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"

namespace shmq::catalog {
namespace {

// For a log that is marked as deleted or has been renamed. A later name generation than the
// handle's is left to its own openers.
void free_destroyed(Log& log) {
  if (log.is_renamed()) return log::sync_front(log);
  keep_file_for_saver(log);
  log.peer().after_commit([&] {
    log::sync_front(log);  // Or recovery would take what follows for damage.
    // Idle handles keep the file mapped, and should not keep its memory.
    log::retire_all(log);
    log::free_all_idle_slots(log);
  });
  destroy_companions_if_deleted(log);
  unlink_destroyed(log);
  if (log.is_durable()) os::sync(log.peer().directory());
}

// Empty if the log is wanted. Otherwise it is marked as deleted or has been renamed, and the result
// says whether this call made the commit.
std::optional<bool> commit_destruction(Log& log, const std::function<bool()>& unwanted) {
  try {
    log::Pin pin(log);
    for (bool committed = false; !committed;) {
      const log::Tail tail = log::find_tail(pin);
      if (!unwanted()) return std::nullopt;
      log.check_not_deleted();  // To a handle whose log has been renamed, it looks empty.
      log.retention().before_destruction(log);
      log::mark_cut(log);
      committed = tail.segment
                      .link(tail.end.link_offset)  // The commit. SYNC(commit).
                      .replace(format::link_empty, format::link_destroyed, seq_cst);
    }
  } catch (const Error& error) {
    if (error.code() != Errc::stream_deleted || !is_destroyed(log)) throw;
    return false;
  }
  log.mark_deleted();
  return true;
}

// For a log that may be damaged. A file under another name than its own is a copy, and the
// companions are the original's.
void unlink_companions(peers::Peer& peer, const os::File& file, const std::string& file_name) {
  format::check_identity(file, FileKind::stream, format::first_file_bytes);
  Log log(peer, log::no_retention, file, file_name);
  if (format::log_file_name(log.kind(), log.name()) != file_name) return;
  for (const std::string& name : companion_names(log))
    remove_log_file(peer, FileKind::stream, name);
}

}  // namespace

void finish_destruction(Log& log) {
  log::wake_everyone(log);
  free_destroyed(log);
}

bool is_destroyed(Log& log) {
  return os::throws(Errc::stream_deleted, [&log] {
    log.check_not_deleted();
    log::tail_position(log);  // Throws at a "destroyed" link.
  });
}

bool destroy_log_if(Log& log, const std::function<bool()>& unwanted) {
  const std::optional<bool> committed = commit_destruction(log, unwanted);
  if (committed) finish_destruction(log);
  return committed.value_or(false);
}

void destroy_companion(Log& stream, const std::string& name,
                       const std::function<bool()>& unwanted) {
  peers::Peer& peer = stream.peer();
  const std::string file_name = format::log_file_name(FileKind::stream, name);
  const auto file = peer.directory().open(file_name);
  if (!file) return;
  bool has_no_users = true;  // Nobody can use one that is damaged, or has yet to be recovered.
  os::throws(Errc::corrupt, [&] {
    const auto identity = format::check_identity(*file, FileKind::stream, format::first_file_bytes);
    Log log(peer, stream.retention(), *file, file_name);
    if (log.needs_recovery()) return;
    if (identity.kind == FileKind::stream && log.name() == name) destroy_log_if(log, unwanted);
    has_no_users = false;
  });
  if (has_no_users && unwanted()) unlink_log_file(peer, file_name);
}

bool destroy_companions_if_deleted(Log& log) noexcept {
  if (!is_marked_deleted(log)) return true;
  bool is_done = false;
  log.peer().after_commit([&] {
    const std::vector<std::string> names = companion_names(log);
    // Or a power loss could leave the stream without its companions.
    if (!names.empty()) log::sync_front(log);
    for (const std::string& name : names) destroy_companion(log, name, [] { return true; });
    is_done = true;
  });
  return is_done;
}

CompanionIntent::CompanionIntent(Log& stream)
    : stream_(stream), file_name_(format::intent_file_name(stream.peer().id())) {
  if (!link_file(stream.peer(), {stream.file_name(), stream.inode()}, file_name_))
    stream.fail_gone();
  if (stream.is_durable()) os::sync(stream.peer().directory());  // Before the companion's name.
}

CompanionIntent::~CompanionIntent() {
  if (!destroy_companions_if_deleted(stream_)) return;  // A listing tries again after our end.
  stream_.peer().after_commit([this] { stream_.peer().directory().unlink(file_name_); });
}

Eviction::Eviction(Log& log, const std::function<bool()>& unwanted) : log_(log) {
  const std::optional<bool> committed = commit_destruction(log, unwanted);
  committed_ = committed.value_or(false);
  try {
    if (committed) free_destroyed(log);
  } catch (...) {
    log::wake_everyone(log);
    throw;
  }
}

Eviction::~Eviction() { log::wake_everyone(log_); }

bool unlink_log_file(peers::Peer& peer, const std::string& file_name) {
  const auto file = peer.directory().open(file_name);
  if (file) os::best_effort([&] { unlink_companions(peer, *file, file_name); });
  const bool removed = file && unlink_file(peer.directory(), {file_name, file->status().inode});
  if (removed && peer.is_durable()) os::sync(peer.directory());
  return removed;
}

}  // namespace shmq::catalog
