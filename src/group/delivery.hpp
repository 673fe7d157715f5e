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
void find_table(const View& group, const log::Place& end, LastDelivery& last_delivery);
/// Does the rest of deliver(), from wherever the cursor is, across seals, gaps and deletions.
std::uint64_t deliver_by_walking(const View& group, Member& member, Request request, log::Pin& pin,
                                 std::vector<Entry>& entries);

/// The commit: moves the cursor to `end`, and makes the `count` entries before that the member's.
[[gnu::always_inline]] inline bool commit_delivery(const View& group, Member& member,
                                                   std::uint64_t now_ms, const log::Place& end,
                                                   const Cursor& cursor, format::Pair cursor_word,
                                                   std::uint32_t count) {
  LastDelivery& last = member.last_delivery;
  last.entries = {};
  const bool we_acked_it_all =
      last.blank == 0 && cursor.next == last.cursor.next && cursor.epoch == last.cursor.epoch;
  if (cursor.last_count != 0 && !we_acked_it_all) {
    stamp_previous_delivery(group, end.segment, cursor_word);
  }
  if (count != 0) [[likely]] {
    if (last.segment.ref().sequence != end.segment.ref().sequence ||
        last.table.size() < end.index()) [[unlikely]] {
      find_table(group, end, last);
    }
    // The writer blanked these states, so they are in its cache. The acks will need them.
    const format::SharedPair* const states = &last.table.at(end.index());
    for (const format::SharedPair* state = states - count; state < states; state += 4)
      __builtin_prefetch(state + 8, 1);
    // SYNC(cursor). It is written only when it changes, since others read this cache line, and by
    // CAS, so that a paused thread of the same consumer cannot set it back.
    auto& read_ms = group.entry_of(member.owner).read_ms;
    if (const std::uint64_t old = read_ms.load(acquire); old != now_ms) [[unlikely]] {
      read_ms.replace(old, old < now_ms ? now_ms : os::wall_ms(), seq_cst);
    }
  } else if (cursor.last_count != 0) {
    save_last_id(group, cursor_word);
  }
  const Cursor ours{end.position, count, count != 0 ? member.owner : 0, cursor.epoch};
  const format::Pair word = ours.encode();
  if (!group.block().cursor.replace(cursor_word, word)) return false;  // SYNC(cursor)
  last.cursor = ours;
  last.word = word;
  last.blank = count;
  last.next = 0;
  last.incarnation = os::incarnation();
  return true;
}

/// Appends to `entries`, which is empty, and returns how many the group found gone. The pin then
/// covers them.
///
/// Usually the cursor is as this consumer left it, so all that follows from it is known already.
[[gnu::always_inline]] inline std::uint64_t deliver(const View& group, Member& member,
                                                    const Request& request, log::Pin& pin,
                                                    std::vector<Entry>& entries) {
  LastDelivery& last = member.last_delivery;
  log::Place& place = member.to_read;
  // The consumer is checked after the cursor is read, so a deletion that it misses fails the CAS.
  if (request.needs_ack && group.block().cursor.load_halves() == last.word &&
      place.position == last.cursor.next && group.exists() && log::can_resume(pin, place) &&
      stay_joined(group, member, Displace::anyone)) [[likely]] {
    note_seen(group, member, request.now_ms);
    const Id after = group.after(last.cursor.epoch);
    const std::size_t most = std::min<std::size_t>(request.count, Cursor::max_count);
    // It polls only now, so that little is left to do when the entry comes.
    if (request.polls) log::poll_briefly(place.segment.link(place.link));
    if (!place.segment.may_have_deletions()) [[likely]] {
      log::Run run{place.link, place.index(), {after.ms, after.seq}, most, 1};
      const format::Link end = log::collect_run(place.segment, run, entries);
      place.move_past(run);
      const auto count = static_cast<std::uint32_t>(entries.size());
      if (count == 0) {
        if (end == format::link_empty && place.position == last.cursor.next) return 0;
      } else if (!commit_delivery(group, member, request.now_ms, place, last.cursor, last.word,
                                  count)) [[unlikely]] {
        entries.clear();
      } else if (end == format::link_empty && (count < most || most == request.count)) [[likely]] {
        last.entries = entries;
        return 0;
      }
    }
  }
  return deliver_by_walking(group, member, request, pin, entries);
}

/// Whether deliver() would find an entry or a gap.
bool has_work(const View& group, const Member& member);

/// For a consumer that has slept: wakes the next one if work is left.
void pass_on_wake(const View& group, const Member& member) noexcept;

}  // namespace shmq::group
