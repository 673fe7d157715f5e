#include "log/sync.hpp"

#include "log/segment_table.hpp"
#include "os/disk.hpp"

namespace shmq::log {
namespace {

// For the peer that is making a whole sync: whether another's sync is under way. SYNC(sync)
bool has_unfinished_rival(const format::LogDurability& marks) {
  return marks.whole.shared_sync.done.load(seq_cst) + 1 !=
             marks.whole.shared_sync.begun.load(seq_cst) ||
         marks.entry_sync.done.load(seq_cst) != marks.entry_sync.begun.load(seq_cst);
}

}  // namespace

void sync_all(Log& log) {
  if (!log.is_durable()) return;
  peers::share_sync(log.header().durability.whole, log.path(), [&log] {
    format::LogDurability& marks = log.header().durability;
    if (!log.needs_recovery())
      log.peer().do_housekeeping([&log] { log.retention().before_sync(log); });
    format::TrimMarks& trims = log.header().trims;
    format::Pair syncing;
    Sequence newest = 0;
    for (bool is_stored = false; !is_stored;) {
      const format::Pair older = trims.syncing.load();
      // SYNC(head): read before the tail, which then covers all that the head counts on.
      const Position head = log.header().head.load(seq_cst);
      Pin pin(log);
      const Tail tail = find_tail(pin);
      newest = tail.segment.ref().sequence;
      syncing = {head, tail.position()};
      is_stored = trims.syncing.replace(older, syncing);
    }
    const std::uint64_t size = log.header().file_size.load(seq_cst);  // SYNC(file size)
    os::File file = log.reopen();
    file.keep();  // On the flusher's thread, the host's code runs meanwhile.
    os::sync(file);
    // A new descriptor is not told of a failure that a rival has been told of, and that rival may
    // not live to record it. Our mapping's descriptor is older.
    if (has_unfinished_rival(marks)) sync_front(log);
    // The first sync covers the log's name too, since its creator may have died before syncing it.
    if (marks.anchored.load(seq_cst) == 0) os::sync(log.peer().directory());
    trims.synced_head.raise(syncing.low);  // SYNC(sync): all four marks.
    marks.synced_size.raise(size);
    marks.synced_end.raise(syncing.high);
    marks.anchored.raise(newest);
    if (trims.syncing.load() != syncing) sync_front(log);  // The disk may have only a rival's pair.
  });
}

void sync_front(Log& log, std::uint32_t slot) {
  if (!log.is_durable()) return;
  auto* const begin = reinterpret_cast<std::byte*>(&log.front());
  try {
    os::sync_pages({begin, reinterpret_cast<std::byte*>(&log.front().slots[slot] + 1)}, log.path());
  } catch (const Error&) {
    log.header().durability.whole.clock.failed.store(1, seq_cst);  // SYNC(sync)
    throw;
  }
}

}  // namespace shmq::log
