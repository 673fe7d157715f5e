// Entries that wait for their time in a companion stream: see format/companions.hpp.
//
// The add to the companion commits the scheduling. The entry's delivery state in the companion's
// one group then goes through these steps, each by a CAS that any peer may make:
//  1. Read, by a consumer that all peers share. Its time is still only in its first field.
//  2. Waiting: unowned as "deferred", with its time. timetable.hpp finds what is due.
//  3. Leaving: unowned as "failed". Until now, a cancellation may acknowledge the entry.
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

/// Later than any entry's time.
inline constexpr std::uint64_t never_ms = std::uint64_t{1} << 62;

/// The time of an entry that has been read, unless it has been delivered or cancelled.
std::optional<std::uint64_t> time_if_waiting(const group::View& schedule, group::Ledger& ledger,
                                             std::uint32_t index);
/// Visits such entries, from the index `from` up to `to`. Returns the earliest of their times.
template <class Visit>
std::uint64_t for_each_waiting(const group::View& schedule, group::Ledger& ledger,
                               std::uint32_t from, std::uint32_t to, Visit visit) {
  const format::Owner waiting = schedule.unowned(Why::deferred);
  std::uint64_t earliest_ms = never_ms;
  for (std::uint32_t index = from, end = std::min(to, ledger.table().size()); index < end;
       ++index) {
    // SYNC(delivery). The time of an entry that stops waiting between the two loads does not
    // matter.
    const auto seen = DeliveryState::decode(ledger.table().at(index).load_halves());
    if (seen.status == format::DeliveryStatus::acknowledged) continue;
    const std::optional<std::uint64_t> due_ms = seen.is_pending() && seen.owner == waiting
                                                    ? seen.delivered_ms
                                                    : time_if_waiting(schedule, ledger, index);
    if (!due_ms) continue;
    earliest_ms = std::min(earliest_ms, *due_ms);
    visit(index, *due_ms);
  }
  return earliest_ms;
}

/// For a sealed segment whose entries have all been read: none that waits is due before this. Such
/// a bound stays true, so any peer may raise it, however late. Recovery clears it.
std::uint64_t earliest_hint(const group::Ledger& ledger);
void raise_earliest_hint(const group::Ledger& ledger, std::uint64_t due_ms);

struct DueEntry {
  std::uint64_t due_ms = 0;
  Location location;
};

/// The earliest time among the companion's entries from this position on.
std::uint64_t earliest_from(Log& companion, Position position);

/// Whether `next` can be delivered together with these, in a lane of its own.
bool can_share_syncs(std::span<const DueEntry> entries, const DueEntry& next) noexcept;
/// Takes steps 3 and 4 for each entry in turn, unless it has been cancelled. They must be able to
/// share their syncs. Throws if the destination refuses one.
void deliver_scheduled(const group::View& schedule, std::span<const DueEntry> entries,
                       Log& destination, const std::function<void()>& on_added);

/// Finishes the deliveries that have made their add. A saver calls it once it has marked the
/// destination, so that no entry is in its copies of both streams.
void finish_deliveries(const group::View& schedule, Log& destination);

}  // namespace shmq::jobs
