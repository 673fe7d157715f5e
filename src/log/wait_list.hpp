// A log's wait lists: the sleepers to wake when it gets entries or room.
//
// SYNC(wake): a waker commits and then reads the list's state; a sleeper changes that state and
// then looks for work. All four steps are sequentially consistent, so one sees the other.
//
// A waiter is removed only after it has been rung, and the "someone waits" bit is cleared only when
// the list is seen empty. So a waker that dies or pauses hides nobody from the next one, and a dead
// sleeper costs one system call.
#pragma once

#include <optional>

#include "log/delivery_table.hpp"
#include "peers/sleeper.hpp"

namespace shmq::log {

/// Asks to be rung. Of the sleepers that name the same group, one is rung at a time.
void enlist(Log& log, format::WaitList& list, peers::Ticket ticket,
            std::optional<GroupIndex> group = std::nullopt);

/// Takes a ticket of a ready set back, since that would stay valid for as long as the set lives.
void withdraw(Log& log, format::WaitList& list, peers::Ticket ticket);

[[gnu::always_inline]] inline bool has_waiters(const format::WaitList& list) noexcept {
  return (list.state.load(seq_cst) & format::someone_waits) != 0;  // SYNC(wake)
}

/// Whether a living peer may still be waiting on either list.
bool has_sleepers(Log& log);

// Waking follows a commit, so it does not throw: on a damaged list, sleepers wait for their tick.

/// Wakes those that named no group, and each group's longest sleeper.
void wake(Log& log, format::WaitList& list) noexcept;
void wake_one_of_group(Log& log, GroupIndex group) noexcept;
void wake_everyone(Log& log) noexcept;

[[gnu::always_inline]] inline void announce_entries(Log& log) noexcept {
  if (has_waiters(log.front().for_entries)) [[unlikely]]
    wake(log, log.front().for_entries);
}

inline void announce_room(Log& log) noexcept {
  if (has_waiters(log.front().for_room)) [[unlikely]]
    wake(log, log.front().for_room);
}

}  // namespace shmq::log
