// Acknowledging. Each entry commits by itself, with the CAS on its delivery state. If the process
// then dies, a writer that waits for room finds it at its next tick.
#pragma once

#include <cstddef>
#include <span>

#include "group/membership.hpp"
#include "log/wait_list.hpp"

namespace shmq::group {

// The rare steps of the functions below.
void mark_and_announce(const View& group, const log::Segment& segment, std::uint32_t from,
                       std::uint32_t to) noexcept;
bool search_and_acknowledge(const View& group, Member& member, Id id);

/// Follows the acknowledgement of the indexes from `from` up to `to`. It wakes writers if that has
/// made room.
[[gnu::always_inline]] inline void after_acks(const View& group, const log::Segment& segment,
                                              std::uint32_t from, std::uint32_t to) noexcept {
  if ((from ^ to) >= format::states_per_block || log::has_waiters(group.log().front().for_room))
      [[unlikely]] {
    mark_and_announce(group, segment, from, to);
  }
}
/// Call this after acknowledging through a Ledger.
inline void after_ack(const View& group, const log::Segment& segment,
                      std::uint32_t index) noexcept {
  after_acks(group, segment, index, index + 1);
}

/// Acknowledges the entries of the member's last delivery from `from` up to `to`, and returns the
/// first for which that fails. The caller has pinned their segment.
[[gnu::always_inline]] inline std::uint32_t acknowledge_last(const View& group, Member& member,
                                                             std::uint32_t from,
                                                             std::uint32_t to) noexcept {
  LastDelivery& last = member.last_delivery;
  if (!group.exists() || !last.segment.is_live()) [[unlikely]]
    return from;
  const std::uint32_t end = last.acknowledge(from, to);
  after_acks(group, last.segment, last.index_of(from), last.index_of(end));
  return end;
}

/// Returns whether the entry was pending. A worker acknowledges only the entries that it owns.
[[gnu::always_inline]] inline bool acknowledge(const View& group, Member& member, Id id) {
  if (const auto entry = member.last_delivery.find(id)) [[likely]] {
    // The entry's batch may have gone, and its pin with it.
    member.for_acks.take(group.log(), member.last_delivery.segment.ref().sequence);
    const bool is_done = acknowledge_last(group, member, *entry, *entry + 1) != *entry;
    if (member.for_acks.is_ours(group.log())) member.for_acks.release();
    if (is_done) [[likely]]
      return true;
  }
  return search_and_acknowledge(group, member, id);
}

/// Acknowledges a live batch if it is the member's last delivery, and returns how many of its first
/// entries are done with. The batch's own pin covers them.
[[gnu::always_inline]] inline std::size_t acknowledge_if_last(
    const View& group, Member& member, std::span<const Entry> batch) noexcept {
  const LastDelivery& last = member.last_delivery;
  return batch.data() == last.entries && batch.size() == last.count &&
                 member.standing.incarnation == os::incarnation()
             ? acknowledge_last(group, member, 0, last.count)
             : 0;
}

/// These return how many of the entries were pending.
std::size_t acknowledge(const View& group, Member& member, std::span<const Entry> entries);
std::size_t acknowledge(const View& group, std::span<const Id> ids);

}  // namespace shmq::group
