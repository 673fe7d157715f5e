// Handing new entries to a consumer.
//
// The consumer reads the cursor, gathers the entries behind it, and swaps the cursor past them with
// its own name in it. That CAS is the commit. Dying before it leaves them undelivered; dying after
// it leaves them pending with that consumer.
#pragma once

#include <vector>

#include "group/membership.hpp"
#include "group/progress.hpp"

namespace shmq::group {

struct Request {
  std::size_t count = 0;
  bool needs_ack = true;
  std::uint64_t now_ms = 0;
  bool polls = false;  // Whether to poll briefly for the first entry.
};

// The rare steps of the two functions below.
void stamp_previous_delivery(const View& group, const log::Segment& segment, format::Pair word);
void find_table(const View& group, Member& member);
void set_read_time(format::ConsumerSlot& slot, std::uint64_t now_ms) noexcept;
/// Does the rest of deliver(), from wherever the cursor is, across seals, gaps and deletions.
std::uint64_t deliver_by_walking(const View& group, Member& member, const Request& request,
                                 log::Pin& pin, std::vector<Entry>& entries);

/// The commit: moves the cursor from `found` to the member's place, and makes the `count` entries
/// before that the member's. `owner_and_epoch` is the new cursor's high word. The caller has
/// stamped the previous delivery, and made `last_delivery.table` the one for the place's segment.
[[gnu::always_inline]] inline bool commit_delivery(const View& group, Member& member,
                                                   std::uint64_t now_ms, format::Pair found,
                                                   std::uint64_t owner_and_epoch,
                                                   std::uint32_t count) {
  LastDelivery& last = member.last_delivery;
  const std::uint32_t end = member.to_read.index();
  if (last.table.size() < end) [[unlikely]]
    find_table(group, member);
  // The writer blanked these states, so they are in its cache. The acks will need them.
  const format::SharedPair* const states = &last.table.at(end - count);
  for (std::uint32_t entry = 0; entry < count; entry += 4)
    __builtin_prefetch(states + entry + 8, 1);
  if (member.standing.slot->read_ms.load(acquire) != now_ms) [[unlikely]]  // SYNC(cursor)
    set_read_time(*member.standing.slot, now_ms);

  const format::Pair ours{Cursor{member.to_read.position, count}.encode().low, owner_and_epoch};
  if (!group.block().cursor.replace(found, ours)) [[unlikely]]  // SYNC(cursor)
    return false;
  last.word = ours;
  last.count = last.blank = count;
  last.next = 0;
  last.first = end - count;
  return true;
}

/// Whether the group is as this consumer's last delivery left it, so that its next read can start
/// at `to_read` with all that it knew then. If so, that place's segment is pinned.
[[gnu::always_inline]] inline bool can_resume(const View& group, const Member& member,
                                              log::Pin& pin) {
  const Standing& standing = member.standing;
  // The consumer is checked after the cursor, so a deletion that this misses will fail the CAS.
  return standing.incarnation == os::incarnation() &&
         group.block().cursor.equals(member.last_delivery.word) &&  // SYNC(cursor)
         standing.slot->word.equals(standing.word) &&               // SYNC(consumer)
         group.exists() && log::can_resume(pin, member.to_read);
}

/// Appends to `entries`, which is empty, and returns how many the group found gone. The pin then
/// covers them.
[[gnu::always_inline]] inline std::uint64_t deliver(const View& group, Member& member,
                                                    const Request& request, log::Pin& pin,
                                                    std::vector<Entry>& entries) {
  LastDelivery& last = member.last_delivery;
  log::Place& place = member.to_read;
  if (request.needs_ack && can_resume(group, member, pin)) [[likely]] {
    note_seen(*member.standing.slot, request.now_ms);
    // It polls only now, so that little is left to do when the entry comes.
    if (request.polls) log::poll_briefly(place);
    if (!place.segment.may_have_deletions()) [[likely]] {
      const std::size_t most = std::min<std::size_t>(request.count, Cursor::max_count);
      const format::Link end = log::collect_run(place, most, 1, entries);
      const auto count = static_cast<std::uint32_t>(entries.size());
      if (count == 0) {
        if (end == format::link_empty) return 0;
      } else if (format::is_record(end)) [[unlikely]] {
        entries.clear();  // The walker makes one delivery of these and the rest.
      } else {
        // The place is ahead of the cursor until the commit, which an exception would prevent.
        const std::uint32_t incarnation = std::exchange(member.standing.incarnation, 0);
        if (last.blank != 0) [[unlikely]]
          stamp_previous_delivery(group, place.segment, last.word);
        if (!commit_delivery(group, member, request.now_ms, last.word, last.word.high, count))
            [[unlikely]] {
          entries.clear();
        } else if (end == format::link_empty &&
                   (count < Cursor::max_count || count == request.count)) [[likely]] {
          member.standing.incarnation = incarnation;
          last.entries = entries.data();
          return 0;
        }
      }
    }
  }
  // A copy, so that `request` can stay in registers above.
  return deliver_by_walking(group, member,
                            {request.count, request.needs_ack, request.now_ms, request.polls}, pin,
                            entries);
}

/// Whether deliver() would find an entry or a gap.
bool has_work(const View& group, const Member& member);

/// For a consumer that has slept: wakes the next one if work is left.
void pass_on_wake(const View& group, const Member& member) noexcept;

}  // namespace shmq::group
