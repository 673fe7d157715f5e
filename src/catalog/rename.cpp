#include "catalog/rename.hpp"

#include "catalog/kept_files.hpp"
#include "catalog/unlink.hpp"
#include "log/seal.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"

namespace shmq::catalog {
namespace {

using format::generation_step;
using format::Naming;

// How far a rename has come, as seen from the handle's own name generation.
Naming naming_of(const Log& log) noexcept {
  return format::naming_in(log.generation(),
                           log.header().naming.load(seq_cst));  // SYNC(generation)
}

// The file name that the log last had if the rename is incomplete, or will have if one is proposed.
// In any other case, or once that has changed, it may be anything.
std::string other_file_name(const Log& log) {
  return format::log_file_name(log.kind(), log.name_in(log.generation() + generation_step));
}

bool is_open_by_own_name(const Log& log) {
  return format::log_file_name(log.kind(), log.name()) == log.file_name();
}

void sync_names(const Log& log) {
  if (log.is_durable()) os::sync(log.peer().directory());
}

// A power loss may leave both the name and its tombstone. The first attempt then removes that one.
void unlink_last_name(const Log& log, const std::string& file_name) {
  const os::Directory& directory = log.peer().directory();
  const auto is_due = [&log] { return naming_of(log) == Naming::incomplete; };
  for (int attempts = 2; attempts > 0; --attempts) {
    if (unlink_file(directory, {file_name, log.inode(), log.generation() + 1}, is_due)) return;
  }
}

bool commit_if_linked(Log& log) {
  const std::string next = other_file_name(log);
  // A name that a new proposal is overwriting may read as any, the present one included.
  if (next == format::log_file_name(log.kind(), log.name()) ||
      !log.peer().directory().holds(next, log.inode())) {
    return false;
  }
  sync_names(log);
  auto& generation = log.header().generation;  // SYNC(generation), SYNC(wake)
  generation.replace(log.generation(), log.generation() + generation_step, seq_cst);
  log::wake_everyone(log);
  return true;
}

// An add pins the tail before it reads the name generation, and keeps a pin until it ends. The pins
// of dead peers count, and so do a list's moves, since others finish what those have begun.
bool may_have_adds_under_way(Log& log) {
  const SegmentRef tail = [&] {
    log::Pin pin(log);
    return log::find_tail(pin).segment.ref();
  }();
  return log::has_pin_from(log, tail.sequence, log::IdlePins::count) ||
         log::tail_ref(log) != tail ||
         log.header().list.move_limit.load(seq_cst) != 0;  // SYNC(limit)
}

void complete_rename(Log& log) {
  log::wake_everyone(log);  // Whoever made the commit may have died.
  if (may_have_adds_under_way(log)) log::seal_tail(log);
  log::sync_all(log);
  if (const auto& take_name = log.peer().take_name) {
    take_name(log.name(), log.header().deadline,
              [&log] { return naming_of(log) == Naming::incomplete; });
  }
  log.peer().shared().renames.fetch_add(1, seq_cst);  // SYNC(generation): see open_renamed().
  keep_file_for_saver(log);
  unlink_last_name(log, other_file_name(log));
  sync_names(log);
  log.header().naming.replace(log.generation() - 1, log.generation(), seq_cst);  // SYNC(generation)
}

// Leaves the memory for log::seal_tail() in an idle slot.
void prepare_to_seal_tail(Log& log) {
  log::Pin pin(log);
  const log::Tail tail = log::find_tail(pin);
  format::Usage usage = log::retire_trimmed(tail);
  // A log that is sealed by one rename after another runs out of slots long before it is full.
  if (usage.segments >= format::max_live_segments) log::make_room(tail, 0, usage);
  log::acquire_segment(tail, usage, format::min_segment_bytes, format::min_segment_bytes);
}

}  // namespace

void propose_name(Log& log, std::string_view name) {
  log::check_syncs(log);
  const std::uint32_t next = log.generation() + generation_step;
  log::sync_front(log);  // The last rename must be complete on the disk before its old name goes.
  const os::File file = log.reopen();
  log.preallocate(format::name_offset(next), limits::stream_name_bytes);
  file.write_at(format::name_offset(next), std::as_bytes(std::span(name)));
  auto& size = log.header().name_sizes[format::name_index(next)];
  size.store(static_cast<std::uint32_t>(name.size()), seq_cst);                  // SYNC(generation)
  log.header().naming.replace(log.generation(), log.generation() + 1, seq_cst);  // SYNC(generation)
  prepare_to_seal_tail(log);  // Only now, when free_history() leaves this log's segments alone.
  log::sync_all(log);
}

bool link_proposed_name(Log& log) {
  keep_name_for_saver(log);
  const auto is_linked =
      link_file(log.peer(), {log.file_name(), log.inode()}, other_file_name(log));
  if (!is_linked) log.fail_gone();
  return *is_linked;
}

bool was_renamed_for_good(const Log& log) noexcept { return naming_of(log) == Naming::later; }

bool is_being_renamed(const Log& log) {
  const Naming naming = naming_of(log);
  if (naming == Naming::later && !log.is_renamed()) {
    log.fail_corrupt("its count of renames is impossible");
  }
  return naming != Naming::complete;
}

bool is_open_by_other_name(const Log& log) {
  return is_being_renamed(log) && other_file_name(log) == log.file_name();
}

bool advance_rename(Log& log, const std::function<void()>& open_present_name) {
  if (!is_being_renamed(log)) return false;
  const Naming naming = naming_of(log);
  if (naming == Naming::complete) return true;
  try {
    log.check_not_deleted();
    if (naming == Naming::proposed) return commit_if_linked(log) || !is_open_by_own_name(log);
    if (is_open_by_own_name(log)) {
      complete_rename(log);
    } else {
      open_present_name();
      unlink_last_name(log, log.file_name());  // In case the new name has been lost.
    }
  } catch (const Error& error) {
    if (error.code() != Errc::stream_deleted) throw;
  }
  return true;
}

void unlink_destroyed(const Log& log) {
  if (!is_open_by_own_name(log) && naming_of(log) != Naming::proposed) {
    return unlink_last_name(log, log.file_name());
  }
  unlink_file(log.peer().directory(), {log.file_name(), log.inode()});
}

}  // namespace shmq::catalog
