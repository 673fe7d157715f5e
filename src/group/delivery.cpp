#include "group/delivery.hpp"

#include "group/ledger.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::group {
namespace {

void go_to_cursor(log::Walker& walker, const Member& member, const Cursor& cursor) {
  const bool resumed = member.to_read.link != 0 && walker.try_resume(member.to_read);
  if (!resumed || walker.position() != cursor.next) walker.seek(cursor.next);
  walker.skip_trimmed();
}

struct Gathered {
  log::Place start;           // Of the first entry taken.
  std::uint32_t taken = 0;    // All in the walker's segment.
  std::uint64_t skipped = 0;  // Below the group's starting ID.
  bool more = false;          // Whether it stopped short of the stream's end.
};

Gathered gather(log::Walker& walker, Id after, std::size_t most, std::vector<Entry>& entries) {
  Gathered gathered;
  while (gathered.taken < most) {
    if (gathered.taken == 0) gathered.start = walker.place();
    const auto record = walker.step();
    if (!record) {
      if (gathered.taken == 0 && walker.cross()) continue;
      gathered.more = gathered.taken != 0 && walker.is_at_seal();
      return gathered;
    }
    if (gathered.taken == 0 && record->id <= after) [[unlikely]] {
      ++gathered.skipped;
    } else {
      entries.push_back(walker.segment().entry(*record, 1));
      ++gathered.taken;
    }
  }
  gathered.more = true;
  return gathered;
}

bool commit(const View& group, const Member& member, const Request& request,
            const log::Walker& walker, const Cursor& cursor, std::uint32_t granted) {
  const log::Segment& segment = walker.segment();
  if (cursor.granted != 0) {
    if (segment.first() < cursor.next) [[likely]] {
      Ledger(group, segment, cursor).record_grant();
    } else {
      record_grant(group, cursor);
    }
  }
  if (granted != 0) {
    if (log::Column(segment, group.index()).size() < walker.index()) [[unlikely]] {
      // The group was created just as a writer was backing the others' cells.
      log::back_column(segment, group.index(),
                       std::max(walker.index(), segment.slot().cell_limit.load(relaxed)));
    }
    auto& granted_ms = group.entry_of(member.owner).granted_ms;
    // SYNC(cursor). Written only when it changes, since others read this cache line; and so that a
    // paused thread of the same consumer cannot set it back.
    if (const std::uint64_t old = granted_ms.load(acquire); old != request.now_ms) {
      granted_ms.replace(old, old < request.now_ms ? request.now_ms : os::wall_ms(), seq_cst);
    }
  }
  const Owner owner = granted != 0 ? member.owner : 0;
  return group.replace_cursor(cursor, {walker.position(), granted, owner, cursor.epoch});
}

// Takes at most one grant. False if there is no point in asking for another.
bool deliver_some(const View& group, Member& member, const Request& request, log::Walker& walker,
                  std::vector<Entry>& entries, std::uint64_t& missed) {
  const Cursor cursor = group.cursor();
  go_to_cursor(walker, member, cursor);
  const std::size_t had = entries.size();
  const std::size_t most = std::min<std::size_t>(request.count - had, Cursor::max_granted);
  const Gathered gathered = gather(walker, group.after(cursor.epoch), most, entries);
  member.to_read = walker.place();

  // Checked after the cursor was read: a deletion that this misses will make the CAS fail.
  const bool admitted = stay_joined(group, member);
  if (walker.position() == cursor.next) return false;
  const std::uint32_t granted = request.needs_ack ? gathered.taken : 0;
  if (!admitted || !commit(group, member, request, walker, cursor, granted)) {
    entries.resize(had);
    if (gathered.taken != 0) member.to_read = gathered.start;
    return had == 0;
  }

  missed += walker.position() - cursor.next - gathered.taken - gathered.skipped;
  if (gathered.taken != 0) {
    walker.keep_pins();
    if (had == 0) member.to_acknowledge = gathered.start;
  }
  // Segments can be finished with no ack to announce it.
  if (walker.segment().first() > cursor.next ||
      (granted == 0 && format::is_sealed(walker.next_link().load(seq_cst)))) {  // SYNC(wake)
    log::announce_room(group.log());
  }
  return gathered.more && entries.size() < request.count;
}

}  // namespace

std::uint64_t deliver(const View& group, Member& member, const Request& request,
                      log::Walker& walker, std::vector<Entry>& entries) {
  std::uint64_t missed = 0;
  std::size_t delivered = 0;
  try {
    while (deliver_some(group, member, request, walker, entries, missed)) {
      delivered = entries.size();
    }
  } catch (...) {
    // What is committed must reach the caller. The next read meets the error again.
    entries.resize(delivered);
    if (delivered == 0) throw;
  }
  return missed;
}

bool has_work(const View& group, const Member& member) {
  const Cursor cursor = group.cursor();
  log::Pin pin(group.log());
  log::Walker walker(pin);
  go_to_cursor(walker, member, cursor);
  return walker.next() || walker.position() != cursor.next;
}

void pass_on_wake(const View& group, const Member& member) noexcept {
  os::after_commit([&] {
    if (log::has_waiters(group.log().front().for_entries) && has_work(group, member)) {
      log::wake_one_of_group(group.log(), group.index());
    }
  });
}

}  // namespace shmq::group
