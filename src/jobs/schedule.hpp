// Entries that wait for their time in a companion stream: see format/companions.hpp.
//
// The add to the companion commits the scheduling. The entry's delivery state in the companion's
// one group then goes through these steps, each by a CAS that any peer may make:
//  1. Read, by a consumer that all peers share. Until the next step its time is only in its first
//  field.
//  2. Waiting: unowned as "deferred", with its time. So the group's PendingIndex can find what is
//  due.
//  3. Leaving: unowned as "failed". A cancellation acknowledges the entry, but only before this
//  step.
//  4. Acknowledged, by the move to its stream: see move.hpp.
// A peer that dies leaves the entry at one of those steps, and the next delivery pass goes on from
// there.
#pragma once

#include <vector>

#include "jobs/move.hpp"

namespace shmq::jobs {

/// The fields for a companion's entry. They view `due_text`, which has the time in decimal.
std::vector<Field> scheduled_fields(const Message& message, std::string_view due_text);

/// Takes the entries that nobody has read through steps 1 and 2.
void file_new_entries(const group::View& schedule);

/// Whether this call has stopped the entry from being delivered.
bool cancel_scheduled(const group::View& schedule, Id id);

struct DueEntry {
  std::uint64_t due_ms = 0;
  Id id;
  const group::View* schedule = nullptr;
  Location location;
};

/// Appends the entries that are due at `now_ms`, and returns the time of the first of the others.
std::uint64_t find_due(const group::View& schedule, std::uint64_t now_ms,
                       std::vector<DueEntry>& due);

/// The earliest time among the companion's entries from this position on.
std::uint64_t earliest_from(Log& companion, Position position);

/// Takes steps 3 and 4, unless the entry has been cancelled. Throws if the destination refuses it.
void deliver_scheduled(const DueEntry& entry, Log& destination,
                       const std::function<void()>& on_added);

}  // namespace shmq::jobs
