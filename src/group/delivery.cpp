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

// Moves the cursor, as the caller has read it, to the member's place. The `count` entries before
// that become pending. It also notes all that deliver() needs to go on from there.
bool commit_from(const View& group, Member& member, std::uint64_t now_ms, const Cursor& cursor,
                 std::uint32_t count) {
  LastDelivery& last = member.last_delivery;
  const log::Segment& segment = member.to_read.segment;
  const format::Pair found = cursor.encode();
  const bool we_acked_it_all = last.blank == 0 && found == last.word;
  if (cursor.last_count != 0 && !we_acked_it_all) stamp_previous_delivery(group, segment, found);
  if (count == 0) {
    if (cursor.last_count != 0) save_last_id(group, found);
    return group.replace_cursor(cursor, {member.to_read.position, 0, 0, cursor.epoch});
  }

  if (last.segment.ref() != segment.ref()) find_table(group, member);
  const format::Pair held{group.entry_word(format::ConsumerState::live, member.owner),
                          holder_word(group, member)};
  member.standing = {&group.entry_of(member.owner), held};
  const std::uint64_t high = Cursor{.owner = member.owner, .epoch = cursor.epoch}.encode().high;
  if (!commit_delivery(group, member, now_ms, found, high, count)) return false;
  last.acknowledged = DeliveryState::acknowledged_in(cursor.epoch);
  member.standing.incarnation = group.log().peer().incarnation_of_id();
  return true;
}

// Commits at most one delivery. Returns false if there is no point in asking for another.
bool deliver_some(const View& group, Member& member, const Request& request, log::Walker& walker,
                  std::vector<Entry>& entries, std::uint64_t& missed) {
  member.standing.incarnation = 0;
  const Cursor cursor = group.cursor();
  go_to_cursor(walker, member, cursor.next);
  const std::size_t had = entries.size();
  const std::size_t most = std::min<std::size_t>(request.count - had, Cursor::max_count);
  const Id after = group.after(cursor.epoch);
  if (request.polls && had == 0) log::poll_briefly(walker.place());
  std::uint64_t passed = 0;
  do {
    passed += walker.collect(after, most, 1, entries);
  } while (entries.size() == had && walker.cross());
  const auto taken = static_cast<std::uint32_t>(entries.size() - had);
  walker.save(member.to_read);

  // Checked after the cursor was read: a deletion that this misses will make the CAS fail.
  const bool joined = stay_joined(group, member, Displace::anyone);
  note_seen(group.entry_of(member.owner), request.now_ms);
  if (walker.position() == cursor.next) return false;
  const std::uint32_t last_count = request.needs_ack ? taken : 0;
  if (!joined || !commit_from(group, member, request.now_ms, cursor, last_count)) [[unlikely]] {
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
  if (last_count != 0) member.last_delivery.entries = entries.data() + had;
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

void find_table(const View& group, Member& member) {
  const log::Place& end = member.to_read;
  // Usually allocated already, unless the group was created while a writer was preallocating.
  member.last_delivery.table = log::preallocate_table(end.segment, group.index(), end.index());
  member.last_delivery.segment = end.segment;
}

// SYNC(cursor). The time is written only when it changes, since others read this cache line, and by
// CAS, so that a paused thread of the same consumer cannot set it back.
void set_read_time(format::ConsumerSlot& slot, std::uint64_t now_ms) noexcept {
  const std::uint64_t old = slot.read_ms.load(acquire);
  slot.read_ms.replace(old, old <= now_ms ? now_ms : os::wall_ms(), seq_cst);
}

std::uint64_t deliver_by_walking(const View& group, Member& member, const Request& request,
                                 log::Pin& pin, std::vector<Entry>& entries) {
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
  log::Pin pin(group.log());
  if (can_resume(group, member, pin)) {
    if (const auto follows = member.to_read.has_record()) return *follows;
  }
  const Cursor cursor = group.cursor();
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
