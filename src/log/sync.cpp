#include "log/sync.hpp"

#include "log/renaming.hpp"
#include "log/ring.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"
#include "peers/background.hpp"
#include "peers/syncing.hpp"

namespace shmq::log {
namespace {

format::LogDurability& durability(const Log& log) { return log.header().durability; }

struct Mark {
  Sequence sequence = 0;
  Position position = 0;
};

Mark mark_tail(Log& log) {
  Pin pin(log);
  const Tail tail = find_tail(pin);
  return {tail.segment.ref().sequence, tail.position()};
}

// The tail's records from this index up, with the link to the first. Their order in memory need not
// be that of their commits.
std::span<std::byte> bytes_from(const Tail& tail, std::uint32_t index) {
  std::uint32_t low = index == 0 ? format::first_link : tail.segment.record_at(index - 1).link();
  std::uint32_t high = low;
  for (; index < tail.end.count; ++index) {
    const Record record = tail.segment.record_at(index);
    low = std::min(low, record.offset);
    high = std::max(high, record.link());
  }
  return {tail.segment.data() + low, high - low + sizeof(format::Link)};
}

void sync_new_records(Log& log) {
  format::LogDurability& marks = durability(log);
  Pin pin(log);
  const Tail tail = find_tail(pin);
  // SYNC(sync): `synced_end` was raised first, so it lies in this segment or later.
  if (marks.anchored.load(seq_cst) < tail.segment.ref().sequence) {
    pin.drop();
    return sync_all(log);
  }
  const Position from = std::max(marks.synced_end.load(seq_cst), tail.segment.first());
  if (from >= tail.position()) return;
  const auto bytes = bytes_from(tail, static_cast<std::uint32_t>(from - tail.segment.first()));
  pin.drop();
  os::sync_pages(bytes, log.path());
  marks.synced_end.raise(tail.position());  // SYNC(sync)
}

// For the maker of a whole sync. SYNC(sync)
bool has_unfinished_rival(const format::LogDurability& marks) {
  return marks.whole.turns.done.load(seq_cst) + 1 != marks.whole.turns.begun.load(seq_cst) ||
         marks.entry_turns.done.load(seq_cst) != marks.entry_turns.begun.load(seq_cst);
}

}  // namespace

void sync_all(Log& log) {
  if (!log.is_durable()) return;
  peers::share_sync(durability(log).whole, log.path(), [&log] {
    format::LogDurability& marks = durability(log);
    if (!log.needs_recovery())
      peers::do_housekeeping(log.peer(), [&log] { log.holders().before_sync(log); });
    format::TrimMarks& trims = log.header().trims;
    format::Pair noted;
    Mark tail;
    for (bool is_noted = false; !is_noted;) {
      const format::Pair older = trims.syncing.load();
      // SYNC(head): read before the tail, which then covers all that the head counts on.
      const Position head = log.header().head.load(seq_cst);
      tail = mark_tail(log);
      noted = {head, tail.position};
      is_noted = trims.syncing.replace(older, noted);
    }
    const std::uint64_t size = log.header().file_size.load(seq_cst);  // SYNC(file size)
    os::File file = log.reopen();
    file.keep();  // On the flusher's thread, the host's code runs meanwhile.
    os::sync(file);
    // A new descriptor is not told of a failure that a rival has been told of, and that rival may
    // not live to record it. Our mapping's descriptor is older.
    if (has_unfinished_rival(marks)) sync_front(log);
    // The first time, since the log's creator may have died before it could.
    if (marks.anchored.load(seq_cst) == 0) os::sync(log.peer().directory());
    trims.synced_head.raise(noted.low);  // SYNC(sync): all four.
    marks.synced_size.raise(size);
    marks.synced_end.raise(tail.position);
    marks.anchored.raise(tail.sequence);
    if (trims.syncing.load() != noted) sync_front(log);  // The disk may have only a rival's note.
  });
}

void sync_entries(Log& log) {
  if (!log.is_durable()) return;
  format::LogDurability& marks = durability(log);
  const Position goal = mark_tail(log).position;
  peers::share_sync(
      marks.entry_turns, marks.whole.clock, log.path(), [&log] { sync_new_records(log); },
      [&marks, goal] { return marks.synced_end.load(seq_cst) >= goal; });  // SYNC(sync)
}

void sync_front(Log& log, std::uint32_t slot) {
  if (!log.is_durable()) return;
  format::StreamFront& front = log.front();
  try {
    os::sync_pages({reinterpret_cast<std::byte*>(&front),
                    reinterpret_cast<std::byte*>(&front.slots[slot] + 1)},
                   log.path());
  } catch (const Error&) {
    durability(log).whole.clock.failed.store(1, seq_cst);  // SYNC(sync)
    throw;
  }
}

void sync_with_marks(Log& log) {
  sync_all(log);
  sync_front(log);
}

void check_syncs(const Log& log) {
  if (log.is_durable()) peers::check_not_failed(durability(log).whole.clock, log.path());
}

void follow_sync_policy(Log& log, Change change) {
  check_syncs(log);
  if (!peers::wants_sync_after_write(log.peer(), durability(log).whole.clock, log.flush_request()))
    return;
  try {
    const bool always = peers::sync_policy(log.peer()).mode == SyncPolicy::Mode::always;
    if (always && change == Change::entries) return sync_entries(log);
    sync_all(log);
  } catch (const Error& error) {
    if (os::is_callers_fault(error)) peers::fail_unsynced(error);
    if (error.code() != Errc::stream_deleted) throw;
    sync_renamed(log);
    sync_front(log);  // If the write was deleted with the rest, that must not come back without it.
  }
}

// A log that has lost its name was synced by its rename, or is deleted.
std::shared_ptr<peers::FlushRequest> make_flush_request(const Log& log) {
  return std::make_shared<peers::FlushRequest>([&peer = log.peer(), &holders = log.holders(),
                                                name = log.file_name(), inode = log.inode(),
                                                own = std::shared_ptr<Log>()]() mutable {
    const auto open = [&]() -> format::SyncClock* {
      const auto file = own ? std::nullopt : peer.directory().reopen(name, inode);
      if (file) own = std::make_shared<Log>(peer, holders, *file, name);
      return own ? &durability(*own).whole.clock : nullptr;
    };
    return peers::flush_when_due(peer, open, [&] { sync_all(*own); });
  });
}

void sync_if_overdue(Log& log) noexcept {
  peers::do_housekeeping(log.peer(), [&] {
    if (log.is_durable() && peers::is_sync_overdue(log.peer(), durability(log).whole.clock)) {
      sync_all(log);
    }
  });
}

void sync_if_dirty(Log& log) noexcept {
  peers::after_commit(log.peer(), [&] {
    // SYNC(sync)
    if (log.is_durable() && !log.needs_recovery() &&
        durability(log).whole.clock.dirty.load(seq_cst) != 0)
      sync_all(log);
  });
}

}  // namespace shmq::log
