#include "group/delivery.hpp"

#include "group/counters.hpp"
#include "group/ledger.hpp"
#include "log/wait_list.hpp"

namespace shmq::group {
namespace {

[[gnu::always_inline]] inline void go_to_cursor(log::Walker& walker, const Member& member,
                                                Position next) {
  const bool resumed = member.to_read.link != 0 && walker.try_resume(member.to_read);
  if (!resumed || walker.position() != next) walker.seek(next);
  walker.skip_trimmed();
}

// Commits at most one delivery. Returns false if there is no point in asking for another.
bool deliver_some(const View& group, Member& member, const Request& request, log::Walker& walker,
                  std::vector<Entry>& entries, std::uint64_t& missed) {
  const Cursor cursor = group.cursor();
  go_to_cursor(walker, member, cursor.next);
  const std::size_t had = entries.size();
  const std::size_t most = std::min<std::size_t>(request.count - had, Cursor::max_count);
  const Id after = group.after(cursor.epoch);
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
  if (!joined || !commit_delivery(group, member, request.now_ms, member.to_read, cursor,
                                  cursor.encode(), last_count)) [[unlikely]] {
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

void stamp_previous_delivery(const View& group, const log::Segment& segment, format::Pair word) {
  const Cursor cursor = Cursor::decode(word);
  if (segment.first() < cursor.next) {
    Ledger(group, segment, cursor).stamp_last_delivery();
  } else {
    stamp_last_delivery(group, cursor);
  }
}

void find_table(const View& group, const log::Place& end, LastDelivery& last_delivery) {
  // Usually allocated already, unless the group was created while a writer was preallocating.
  last_delivery.table = log::preallocate_table(end.segment, group.index(), end.index());
  last_delivery.segment = end.segment;
}

std::uint64_t deliver_by_walking(const View& group, Member& member, Request request, log::Pin& pin,
                                 std::vector<Entry>& entries) {
  log::Walker walker(pin);
  if (!entries.empty()) walker.keep_pins();
  std::uint64_t missed = 0;
  std::size_t delivered = entries.size();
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
