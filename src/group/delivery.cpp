#include "group/delivery.hpp"

#include "group/counters.hpp"
#include "group/ledger.hpp"
#include "group/progress.hpp"
#include "log/wait_list.hpp"

namespace shmq::group {
namespace {

[[gnu::always_inline]] inline void go_to_cursor(log::Walker& walker, const Member& member,
                                                Position next) {
  const bool resumed = member.to_read.link != 0 && walker.try_resume(member.to_read);
  if (!resumed || walker.position() != next) walker.seek(next);
  walker.skip_trimmed();
}

[[gnu::noinline]] void stamp_previous_delivery(const View& group, const log::Segment& segment,
                                               format::Pair word) {
  const Cursor cursor = Cursor::decode(word);
  if (segment.first() < cursor.next) {
    Ledger(group, segment, cursor).stamp_last_delivery();
  } else {
    stamp_last_delivery(group, cursor);
  }
}

[[gnu::noinline]] void find_table(const View& group, const log::Walker& walker,
                                  LastDelivery& last_delivery) {
  // Usually allocated already, unless the group was created while a writer was preallocating.
  const log::Segment& segment = walker.segment();
  last_delivery.table = log::preallocate_table(segment, group.index(), walker.index());
  last_delivery.segment = segment;
}

// SYNC(cursor). Written only when it changes, since others read this cache line; and so that a
// paused thread of the same consumer cannot set it back.
inline void note_time(const View& group, Owner owner, std::uint64_t now_ms) {
  auto& read_ms = group.entry_of(owner).read_ms;
  if (const std::uint64_t old = read_ms.load(acquire); old != now_ms) [[unlikely]] {
    read_ms.replace(old, old < now_ms ? now_ms : os::wall_ms(), seq_cst);
  }
}

[[gnu::always_inline]] inline bool commit(const View& group, Member& member, std::uint64_t now_ms,
                                          const log::Walker& walker, const Cursor& cursor,
                                          std::uint32_t last_count) {
  LastDelivery& last_delivery = member.last_delivery;
  last_delivery.entries = {};
  const bool we_acked_it_all = last_delivery.blank == 0 &&
                               cursor.next == last_delivery.cursor.next &&
                               cursor.epoch == last_delivery.cursor.epoch;
  if (cursor.last_count != 0 && !we_acked_it_all) {
    stamp_previous_delivery(group, walker.segment(), cursor.encode());
  }
  if (last_count != 0) {
    if (last_delivery.segment.ref() != walker.segment().ref() ||
        last_delivery.table.size() < walker.index()) [[unlikely]] {
      find_table(group, walker, last_delivery);
    }
    // The writer blanked these states, so they are in its cache. The acks will need them.
    for (std::uint32_t index = walker.index() - last_count; index < walker.index() + 8;
         index += 4) {
      __builtin_prefetch(&last_delivery.table.at(0) + index, 1);
    }
    note_time(group, member.owner, now_ms);
  } else if (cursor.last_count != 0) {
    save_last_id(group, cursor.encode());
  }
  const Cursor ours{walker.position(), last_count, last_count != 0 ? member.owner : 0,
                    cursor.epoch};
  if (!group.replace_cursor(cursor, ours)) return false;
  last_delivery.cursor = ours;
  last_delivery.blank = last_count;
  last_delivery.next = 0;
  last_delivery.incarnation = os::incarnation();
  return true;
}

// Commits at most one delivery. Returns false if there is no point in asking for another.
[[gnu::always_inline]] inline bool deliver_some(const View& group, Member& member,
                                                const Request& request, log::Walker& walker,
                                                std::vector<Entry>& entries,
                                                std::uint64_t& missed) {
  const Cursor cursor = group.cursor();
  go_to_cursor(walker, member, cursor.next);
  const std::size_t had = entries.size();
  const std::size_t most = std::min<std::size_t>(request.count - had, Cursor::max_count);
  const Id after = group.after(cursor.epoch);
  // Polls only now, so that the work above is done before the entry comes. The CAS validates it.
  if (request.polls && had == 0) log::poll_briefly(walker.next_link());
  std::uint64_t passed = 0;
  do {
    passed += walker.collect(after, most, 1, entries);
  } while (entries.size() == had && walker.cross());
  const auto taken = static_cast<std::uint32_t>(entries.size() - had);
  walker.save(member.to_read);

  // Checked after the cursor was read: a deletion that this misses will make the CAS fail.
  const bool joined = stay_joined(group, member, Displace::anyone);
  note_seen(group, member, request.now_ms);
  if (walker.position() == cursor.next) return false;
  const std::uint32_t last_count = request.needs_ack ? taken : 0;
  if (!joined || !commit(group, member, request.now_ms, walker, cursor, last_count)) [[unlikely]] {
    entries.resize(had);
    return had == 0;
  }

  missed += walker.position() - cursor.next - passed;
  if (taken != 0) walker.keep_pins();
  if (taken != last_count) note_delivered(group, cursor.epoch, entries.back().id());
  // Segments can be finished with no ack to announce it.
  if (walker.segment().first() > cursor.next ||
      (last_count == 0 && format::is_sealed(walker.next_link().load(seq_cst)))) {  // SYNC(wake)
    log::announce_room(group.log());
  }
  if (entries.size() < request.count && taken != 0 && (taken == most || walker.has_more())) {
    return true;  // The vector may reallocate, so these entries' acks take the slow path.
  }
  member.last_delivery.entries = {entries.data() + had, last_count};
  return false;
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
    if (delivered == 0 && missed == 0) throw;
  }
  if (missed != 0) [[unlikely]]
    add_to(group, &format::GroupCounters::missed, missed);
  return missed;
}

bool has_work(const View& group, const Member& member) {
  const Cursor cursor = group.cursor();
  log::Pin pin(group.log());
  log::Walker walker(pin);
  go_to_cursor(walker, member, cursor.next);
  return walker.next() || walker.position() != cursor.next;
}

void pass_on_wake(const View& group, const Member& member) noexcept {
  group.log().peer().do_housekeeping([&] {
    if (log::has_waiters(group.log().front().for_entries) && has_work(group, member)) {
      log::wake_one_of_group(group.log(), group.index());
    }
  });
}

}  // namespace shmq::group
