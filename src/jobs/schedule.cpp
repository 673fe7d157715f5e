#include "jobs/schedule.hpp"

#include "format/companions.hpp"
#include "format/fields.hpp"
#include "group/acknowledger.hpp"
#include "group/delivery.hpp"
#include "group/pending_index.hpp"
#include "jobs/envelope.hpp"
#include "log/append.hpp"
#include "log/deletion.hpp"
#include "log/settings.hpp"

namespace shmq::jobs {
namespace {

constexpr std::uint64_t never = group::PendingSpan::never;

format::Owner waiting(const group::View& schedule) { return schedule.unowned(Why::deferred); }
format::Owner leaving(const group::View& schedule) { return schedule.unowned(Why::failed); }

// Empty for an entry that somebody else has added to the companion.
std::optional<std::uint64_t> time_of(const Entry& entry) {
  auto text = first_field(entry, format::due_field);
  if (!text) text = first_field(entry, format::raw_due_field);
  const auto due_ms = text ? take_number(*text) : std::nullopt;
  return due_ms ? std::optional(std::min(*due_ms, format::parked_ms - 1)) : std::nullopt;
}

Entry entry_at(const log::Segment& segment, std::uint32_t index) {
  const log::Record record = segment.record_at(index);
  return format::entry_of(record, segment.body(record));
}

// Takes step 2 unless it has been taken. Returns the entry's time, if it is still pending.
std::optional<std::uint64_t> file_entry(const group::View& schedule, group::Ledger& ledger,
                                        std::uint32_t index) {
  while (const auto found = ledger.pending(index)) {
    DeliveryState state = found->delivery;
    if (state.owner == waiting(schedule) || state.owner == leaving(schedule))
      return state.delivered_ms;
    state = {format::DeliveryStatus::pending, waiting(schedule), state.epoch,
             time_of(entry_at(ledger.segment(), index)).value_or(0), 0};
    if (ledger.replace(*found, state)) return state.delivered_ms;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Field> scheduled_fields(const Message& message, std::string_view due_text) {
  std::vector<Field> fields{
      {message.is_raw() ? format::raw_due_field : format::due_field, due_text}};
  append_fields(fields, message);
  return fields;
}

void file_new_entries(const group::View& schedule) {
  if (schedule.cursor().next >= log::tail_position(schedule.log())) return;
  group::Member member{.name = "shmq"};
  group::join_as(schedule, member);
  for (std::vector<Entry> entries;; entries.clear()) {
    log::Pin pin(schedule.log());
    // One at a time, so that the member knows where the entry lies.
    const std::uint64_t missed =
        group::deliver(schedule, member, {.count = 1, .now_ms = os::wall_ms()}, pin, entries);
    if (entries.empty() && missed == 0) return;
    if (entries.empty()) continue;
    const group::LastDelivery& last = member.last_delivery;
    group::Ledger ledger(schedule, last.segment, schedule.cursor());
    file_entry(schedule, ledger, last.index_of(0));
  }
}

bool cancel_scheduled(const group::View& schedule, Id id) {
  file_new_entries(schedule);
  log::Pin pin(schedule.log());
  log::Walker walker(pin);
  if (!walker.find(id)) return false;
  const std::uint32_t index = walker.index() - 1;
  group::Ledger ledger(schedule, walker.segment(), schedule.cursor());
  while (const auto found = ledger.pending(index)) {
    if (found->delivery.owner == leaving(schedule)) break;
    if (!ledger.acknowledge(*found)) continue;
    group::after_ack(schedule, walker.segment(), index);
    return true;
  }
  return false;
}

std::uint64_t find_due(const group::View& schedule, std::uint64_t now_ms,
                       std::vector<DueEntry>& due) {
  file_new_entries(schedule);
  std::uint64_t next_ms = never;
  const std::shared_ptr<group::PendingIndex> index = group::refreshed_index(schedule);
  log::Pin pin(schedule.log());
  group::PendingScan scan(schedule, pin);
  for (const auto& [end, span] : index->spans()) {
    if (span.counts.size() == 1 && span.has(waiting(schedule)) && span.first_due_ms > now_ms) {
      next_ms = std::min(next_ms, span.first_due_ms);
      continue;
    }
    scan.set_range(span.first, span.end);
    while (const auto found = scan.next()) {
      const std::optional<std::uint64_t> due_ms =
          found->delivery.owner == waiting(schedule)
              ? found->delivery.delivered_ms
              : file_entry(schedule, scan.ledger(), found->index);
      if (due_ms && *due_ms <= now_ms) {
        due.push_back({*due_ms,
                       scan.record(*found).id,
                       &schedule,
                       {scan.ledger().segment().ref(), scan.position(*found)}});
      } else {
        next_ms = std::min(next_ms, due_ms.value_or(never));
      }
    }
  }
  return next_ms;
}

std::uint64_t earliest_from(Log& companion, Position position) {
  const Position end = log::tail_position(companion);
  std::uint64_t earliest = never;
  log::Pin pin(companion);
  log::Walker walker(pin);
  for (walker.seek(std::min(position, end)); walker.position() < end;) {
    const auto record = walker.next();
    if (!record) break;
    earliest = std::min(
        earliest, time_of(format::entry_of(*record, walker.segment().body(*record))).value_or(0));
  }
  return earliest;
}

void deliver_scheduled(const DueEntry& entry, Log& destination,
                       const std::function<void()>& on_added) {
  const group::View& schedule = *entry.schedule;
  change_owned(schedule, entry.location, waiting(schedule),
               [&](DeliveryState& state) { state.owner = leaving(schedule); });
  log::Pin pin(schedule.log());
  at_location(schedule, pin, entry.location, [&](group::Ledger& ledger, std::uint32_t index) {
    const Entry stored = entry_at(ledger.segment(), index);
    std::vector<Field> fields;
    append_fields(fields, stored, time_of(stored) ? 1 : 0);
    if (fields.empty() ||
        !log::is_present(ledger.segment(), index)) {  // Removing it cancels it too.
      if (ledger.acknowledge(index)) group::after_ack(schedule, ledger.segment(), index);
      return;
    }
    const Message message = first_field(stored, format::raw_due_field)
                                ? Message::raw(fields.front().value)
                                : Message(fields);
    if (format::encoded_size(message) > log::entry_limit(destination)) {
      // The stream's capacity has been lowered. `shmq doctor` shows that, and later entries go on.
      destination.peer().do_housekeeping(
          [&] { log::fail_size(destination, format::encoded_size(message), 1); });
      change_owned(schedule, entry.location, leaving(schedule),
                   [](DeliveryState& state) { state.delivered_ms = os::wall_ms() + 1000; });
      return;
    }
    move_pending(schedule, entry.location, leaving(schedule), MoveKind::scheduled,
                 {message, destination, on_added});
  });
}

}  // namespace shmq::jobs
