#include "jobs/schedule.hpp"

#include <charconv>

#include "format/companions.hpp"
#include "format/fields.hpp"
#include "group/acknowledger.hpp"
#include "group/delivery.hpp"
#include "jobs/envelope.hpp"
#include "log/deletion.hpp"
#include "log/settings.hpp"
#include "log/sync.hpp"
#include "log/walker.hpp"
#include "writing/append.hpp"

namespace shmq::jobs {
namespace {

format::Owner waiting(const group::View& schedule) { return schedule.unowned(Why::deferred); }
format::Owner leaving(const group::View& schedule) { return schedule.unowned(Why::failed); }

// Empty for an entry that somebody else has added to the companion.
std::optional<std::uint64_t> time_of(const Entry& entry) {
  auto text = first_field(entry, format::due_field);
  if (!text) text = first_field(entry, format::raw_due_field);
  std::uint64_t due_ms = 0;
  if (!text || std::from_chars(text->data(), text->data() + text->size(), due_ms).ec != std::errc())
    return std::nullopt;
  return std::min(due_ms, format::parked_ms - 1);
}

// A hint counts from this long before its segment's last ID. Earlier times make it zero.
std::uint64_t hint_origin_ms(const log::Segment& segment) noexcept {
  const std::uint64_t last_ms =
      std::min(segment.slot().last_ms.load(relaxed), format::parked_ms);  // SYNC(tail)
  return last_ms - std::min(last_ms, std::uint64_t{1} << 31);
}

// Spares the first deliverer the reading of a segment that has just become whole.
void write_first_hint(const group::View& schedule, Sequence next) {
  log::Pin pin(schedule.log());
  const auto ref = log::segment_before(schedule.log(), next);
  const auto segment = ref ? log::try_pin(pin, *ref) : std::nullopt;
  if (!segment) return;
  group::Ledger ledger(schedule, *segment, schedule.cursor());
  raise_earliest_hint(ledger, for_each_waiting(schedule, ledger, 0, segment->sealed_count(),
                                               [](std::uint32_t, std::uint64_t) {}));
}

// The message that was scheduled. Empty if the entry has been removed, which cancels it too.
std::optional<Message> message_at(const log::Segment& segment, std::uint32_t index,
                                  std::vector<Field>& fields) {
  const Entry stored = entry_at(segment, index);
  fields.clear();
  append_fields(fields, stored, time_of(stored) ? 1 : 0);
  if (fields.empty() || !log::is_present(segment, index)) return std::nullopt;
  return first_field(stored, format::raw_due_field) ? Message::raw(fields.front().value)
                                                    : Message(fields);
}

// For an entry that is too large since the stream's capacity has been lowered. `shmq doctor` shows
// that, and later entries go on.
void put_off(const group::View& schedule, Location location, Log& destination, std::size_t size) {
  destination.peer().do_housekeeping([&] { writing::fail_size(destination, size, 1); });
  change_owned(schedule, location, leaving(schedule), [](DeliveryState& state) {
    state.delivered_ms =
        std::min(std::max(state.delivered_ms, os::wall_ms()) + 1000, format::parked_ms - 1);
  });
}

}  // namespace

// It takes step 2 unless that has been taken.
std::optional<std::uint64_t> time_if_waiting(const group::View& schedule, group::Ledger& ledger,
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

std::uint64_t earliest_hint(const group::Ledger& ledger) {
  if (ledger.table().size() == 0) return 0;
  const std::uint32_t hint = ledger.table().footer().earliest.load(acquire);  // SYNC(hint)
  return hint == 0 ? 0 : hint_origin_ms(ledger.segment()) + hint;
}

void raise_earliest_hint(const group::Ledger& ledger, std::uint64_t due_ms) {
  if (ledger.table().size() == 0) return;
  const std::uint64_t hint = due_ms - std::min(due_ms, hint_origin_ms(ledger.segment()));
  ledger.table().footer().earliest.raise(  // SYNC(hint)
      static_cast<std::uint32_t>(std::min<std::uint64_t>(hint, UINT32_MAX)));
}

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
    time_if_waiting(schedule, ledger, last.index_of(0));
    if (last.index_of(0) == 0) write_first_hint(schedule, last.segment.ref().sequence);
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

std::uint64_t earliest_from(Log& companion, Position position) {
  const Position end = log::tail_position(companion);
  std::uint64_t earliest = never_ms;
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

bool can_share_syncs(std::span<const DueEntry> entries, const DueEntry& next) noexcept {
  return std::ranges::none_of(entries, [&](const DueEntry& entry) {
    return (entry.location.position - next.location.position) % Lane::per_schedule == 0;
  });
}

void deliver_scheduled(const group::View& schedule, std::span<const DueEntry> entries,
                       Log& destination, const std::function<void()>& on_added) {
  struct Departure {
    Location location;
    PendingMove move;
    bool has_arrived = false;
  };
  std::vector<Departure> departures;
  for (const auto& [due_ms, location] : entries) {
    change_owned(schedule, location, waiting(schedule),
                 [&](DeliveryState& state) { state.owner = leaving(schedule); });
    if (const std::optional<DeliveryState> state = pending_state(schedule, location)) {
      departures.push_back({location,
                            {Lane::of_schedule(schedule, destination, location.position), location,
                             leaving(schedule), state->epoch}});
    }
  }
  log::sync_all(schedule.log());

  std::exception_ptr refusal;
  try {
    std::vector<Field> fields;
    log::Pin pin(schedule.log());
    for (Departure& one : departures) {
      at_location(schedule, pin, one.location, [&](group::Ledger& ledger, std::uint32_t index) {
        const std::optional<Message> message = message_at(ledger.segment(), index, fields);
        if (!message) {
          if (ledger.acknowledge(index)) group::after_ack(schedule, ledger.segment(), index);
        } else if (format::encoded_size(*message) > log::entry_limit(destination)) {
          put_off(schedule, one.location, destination, format::encoded_size(*message));
        } else {
          one.has_arrived = one.move.add(*message, on_added);
        }
      });
    }
  } catch (const Error&) {
    refusal = std::current_exception();
  }

  if (std::ranges::any_of(departures, &Departure::has_arrived)) log::sync_all(destination);
  for (const Departure& one : departures) {
    if (one.has_arrived) one.move.acknowledge();
  }
  if (refusal) std::rethrow_exception(refusal);
}

void finish_deliveries(const group::View& schedule, Log& destination) {
  for (Position lane = 0; lane < Lane::per_schedule; ++lane)
    static_cast<void>(Lane::of_schedule(schedule, destination, lane).finish_last());
}

}  // namespace shmq::jobs
