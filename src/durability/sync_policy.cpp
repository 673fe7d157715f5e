#include "durability/sync_policy.hpp"

#include "format/file_names.hpp"
#include "log/segment_table.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"

namespace shmq::durability {
namespace {

// The tail's records from this index up, with the link to the first. Their order in memory need not
// be that of their commits.
std::span<std::byte> bytes_from(const log::Tail& tail, std::uint32_t index) {
  std::uint32_t low = index == 0 ? format::first_link : tail.segment.record_at(index - 1).link();
  std::uint32_t high = low;
  for (; index < tail.end.count; ++index) {
    const format::Record record = tail.segment.record_at(index);
    low = std::min(low, record.offset);
    high = std::max(high, record.link());
  }
  return {tail.segment.data() + low, high - low + sizeof(format::Link)};
}

void sync_new_records(Log& log) {
  format::LogDurability& marks = log.header().durability;
  log::Pin pin(log);
  const log::Tail tail = log::find_tail(pin);
  // SYNC(sync): `synced_end` was raised first, so it lies in this segment or later.
  if (marks.anchored.load(seq_cst) < tail.segment.ref().sequence) {
    pin.drop();
    return log::sync_all(log);
  }
  const Position from = std::max(marks.synced_end.load(seq_cst), tail.segment.first());
  if (from >= tail.position()) return;
  const auto bytes = bytes_from(tail, static_cast<std::uint32_t>(from - tail.segment.first()));
  pin.drop();
  os::sync_pages(bytes, log.path());
  marks.synced_end.raise(tail.position());  // SYNC(sync)
}

void sync_write(Log& log, Change change) {
  try {
    if (change == Change::entries) return sync_entries(log);
    log::sync_all(log);
  } catch (const Error& error) {
    if (os::is_callers_fault(error)) peers::fail_unsynced(error);
    if (error.code() != Errc::stream_deleted) throw;
    sync_renamed(log);
    log::sync_front(log);  // If the write was deleted with the log, the log must not come back.
  }
}

}  // namespace

void sync_entries(Log& log) {
  if (!log.is_durable()) return;
  format::LogDurability& marks = log.header().durability;
  const Position goal = log::tail_position(log);
  peers::share_sync(
      marks.entry_sync, marks.whole.clock, log.path(), [&log] { sync_new_records(log); },
      [&marks, goal] { return marks.synced_end.load(seq_cst) >= goal; });  // SYNC(sync)
}

void follow_sync_policy(Log& log, Change change) {
  log::check_syncs(log);
  format::SyncClock& clock = log.header().durability.whole.clock;
  if (!peers::wants_sync_after_write(log.peer(), clock, log.flush_request)) return;
  if (peers::sync_policy(log.peer()).mode != SyncPolicy::Mode::always) change = Change::other;
  peers::Deferral* const deferral = peers::Deferral::of(log.peer());
  if (deferral == nullptr || log.owner.expired()) return sync_write(log, change);
  deferral->add(&log, change, [&] {
    return [&log, change, owner = log.owner.lock()] { sync_write(log, change); };
  });
}

// A log that has lost its name was synced by its rename, or is deleted.
std::shared_ptr<peers::FlushRequest> make_flush_request(const Log& log) {
  return std::make_shared<peers::FlushRequest>([&peer = log.peer(), &retention = log.retention(),
                                                name = log.file_name(), inode = log.inode(),
                                                own = std::shared_ptr<Log>()]() mutable {
    const auto open = [&]() -> format::SyncClock* {
      const auto file = own ? std::nullopt : peer.directory().reopen(name, inode);
      if (file) own = std::make_shared<Log>(peer, retention, *file, name);
      return own ? &own->header().durability.whole.clock : nullptr;
    };
    return peers::flush_when_due(peer, open, [&] { log::sync_all(*own); });
  });
}

void sync_if_overdue(Log& log) noexcept {
  if (!log.is_durable()) return;
  log.peer().do_housekeeping([&] {
    if (peers::is_sync_overdue(log.peer(), log.header().durability.whole.clock)) log::sync_all(log);
  });
}

void sync_if_dirty(Log& log) noexcept {
  if (!log.is_durable() || log.needs_recovery()) return;
  if (log.header().durability.whole.clock.dirty.load(seq_cst) == 0) return;  // SYNC(sync)
  log.peer().do_housekeeping([&] { log::sync_all(log); });
}

void sync_renamed(const Log& log) {
  const auto& word = log.header().generation;  // SYNC(generation)
  for (std::uint32_t generation = log.generation(); word.load(seq_cst) != generation;) {
    generation = word.load(seq_cst);
    const std::string file_name = format::log_file_name(log.kind(), log.name_in(generation));
    if (const auto file = log.peer().directory().reopen(file_name, log.inode())) {
      return os::sync(*file);
    }
  }
}

}  // namespace shmq::durability
