// A stream's scheduled entries. jobs/schedule.hpp has the protocol for each one.
//
// There is no daemon, so whoever reads the stream, or waits on it, delivers what is due. The
// stream's header has a hint that says when to look. SYNC(schedule): a scheduler commits and then
// lowers the hint, and a deliverer raises it and then looks for new entries, so one of the two
// accounts for each entry. While the stream has a schedule, the hint is never more than a second
// away, which covers a death between those steps.
#include <algorithm>

#include <shmq/stream.hpp>

#include "api/add.hpp"
#include "format/companions.hpp"
#include "format/file_names.hpp"
#include "group/pending_scan.hpp"
#include "jobs/backoff.hpp"
#include "jobs/schedule.hpp"
#include "log/trim.hpp"

namespace shmq {
namespace detail {
namespace {

using Tier = std::shared_ptr<const GroupState>;
using Tiers = std::array<Tier, format::schedule_tiers.size()>;

// On a whole second, so that a thread which waits on many streams looks at them all together.
constexpr std::uint64_t next_second(std::uint64_t now_ms) noexcept {
  return now_ms / 1000 * 1000 + 1000;
}

// Sleepers have set their timers by the hint, so they must hear of a lower one.
void lower_hint(Log& log, std::uint64_t due_ms) noexcept {
  auto& hint = log.header().next_due;
  due_ms = std::max<std::uint64_t>(due_ms, 1);
  // SYNC(schedule), SYNC(wake): the load and the CAS.
  for (std::uint64_t seen = hint.load(seq_cst); seen == 0 || seen > due_ms;) {
    if (hint.compare_exchange(seen, due_ms, seq_cst)) return log::wake_everyone(log);
  }
}

enum class IfMissing : bool { skip, create };

Tier open_tier(const StreamState& stream, std::size_t number, IfMissing if_missing) {
  if (!format::can_have_schedule(stream.log->name())) return nullptr;
  Tier tier;
  stream.schedule.try_read([&](const Tiers& known) { tier = known.at(number); });
  if (tier && !tier->stream->log->is_deleted() && tier->view.exists()) return tier;

  const std::string name = format::schedule_name(stream.log->name(), number);
  tier = if_missing == IfMissing::create
             ? ensure_companion(stream.store, name, format::schedule_group)
             : find_companion(stream.store, name, format::schedule_group);
  Tier replaced = tier;  // It closes after the visit.
  stream.schedule.try_change([&](Tiers& known) { known.at(number).swap(replaced); });
  return tier;
}

Tiers open_tiers(const StreamState& stream) {
  Tiers tiers;
  for (std::size_t number = 0; number < tiers.size(); ++number)
    tiers.at(number) = open_tier(stream, number, IfMissing::skip);
  return tiers;
}

// Gives back the memory of the entries at the companion's start that have been delivered or
// cancelled.
void trim_finished(const GroupState& tier) {
  Log& log = tier.view.log();
  log::Pin pin(log);
  const Position filed = tier.view.cursor().next;
  group::PendingScan scan(tier.view, pin, Id::min());
  const auto first = scan.next();
  const Position head = first ? std::min(scan.position(*first), filed) : filed;
  pin.drop();
  if (log::raise_head(log, head) < head) log::free_emptied(log);
}

void deliver_all_due(const StreamState& stream) {
  const std::uint64_t now_ms = os::wall_ms();
  const Tiers tiers = open_tiers(stream);
  std::array<Position, format::schedule_tiers.size()> ends{};
  std::uint64_t next_ms = next_second(now_ms);
  std::vector<jobs::DueEntry> due;
  for (std::size_t number = 0; number < tiers.size(); ++number) {
    if (const Tier& tier = tiers.at(number)) {
      ends.at(number) = log::tail_position(tier->view.log());
      next_ms = std::min(next_ms, jobs::find_due(tier->view, now_ms, due));
    }
  }
  std::ranges::sort(due, {},
                    [](const jobs::DueEntry& entry) { return std::pair(entry.due_ms, entry.id); });
  for (const jobs::DueEntry& entry : due)
    jobs::deliver_scheduled(entry, *stream.log, [&stream] { stream.emit("xadd"); });

  const bool has_schedule =
      std::ranges::any_of(tiers, [](const Tier& tier) { return tier != nullptr; });
  stream.log->header().next_due.store(has_schedule ? next_ms : 0, seq_cst);  // SYNC(schedule)
  const Tiers now_there = open_tiers(stream);
  for (std::size_t number = 0; number < tiers.size(); ++number) {
    if (const Tier& tier = now_there.at(number)) {
      lower_hint(*stream.log,
                 std::min(next_ms, jobs::earliest_from(tier->view.log(), ends.at(number))));
      trim_finished(*tier);
    }
  }
}

std::uint64_t name_hash(const StreamState& stream) {
  return format::digest(stream.log->name()).low;
}

ScheduleTicket schedule_at(const StreamState& stream, const Message& message,
                           std::uint64_t due_ms) {
  const std::uint64_t now_ms = os::wall_ms();
  stream.check_usable();
  log::size_of(*stream.log, std::span(&message, 1));  // Throws if the stream would refuse it.
  if (due_ms >= format::parked_ms)
    os::fail(Errc::invalid_argument, "an entry cannot be scheduled for after the year 2500");
  if (!format::can_have_schedule(stream.log->name()))
    os::fail(Errc::too_large,
             "this stream's name leaves no room for \":scheduled:hours\"; choose a shorter one to "
             "schedule entries");
  std::uint8_t number = 0;
  while (due_ms - std::min(due_ms, now_ms) > format::schedule_tiers.at(number).longest_ms) ++number;
  const Tier tier = open_tier(stream, number, IfMissing::create);
  Log& companion = tier->view.log();
  tier->stream->check_usable();
  log::check_syncs(companion);

  const std::string due_text = std::to_string(due_ms);
  const std::vector<Field> fields = jobs::scheduled_fields(message, due_text);
  const Message stored(fields);
  lower_hint(*stream.log, next_second(now_ms));
  const log::Outcome outcome = log::append_anywhere(companion, std::span(&stored, 1), {}, now_ms);
  if (!outcome.ok()) log::fail_add(companion, outcome);
  lower_hint(*stream.log, due_ms);
  stream.store->peer.after_commit([&] { jobs::file_new_entries(tier->view); });
  durability::make_durable(companion);
  return {outcome.id, number, name_hash(stream)};
}

}  // namespace

void look_for_schedule(Log& log) {
  if (log.kind() != FileKind::stream || log.header().next_due.load(relaxed) != 0)
    return;  // A hint.
  if (!format::can_have_schedule(log.name())) return;
  for (std::size_t tier = 0; tier < format::schedule_tiers.size(); ++tier) {
    const std::string file =
        format::log_file_name(FileKind::stream, format::schedule_name(log.name(), tier));
    if (log.peer().directory().memory_of(file) != 0) return lower_hint(log, 1);
  }
}

void StreamState::deliver_scheduled() const noexcept {
  bool has_finished = false;
  const os::Instant start = os::now();
  store->peer.do_housekeeping([&] {
    // A full stream is no fault. Its entries go on waiting.
    has_finished = !os::throws(Errc::full, [this] { deliver_all_due(*this); });
  });
  if (has_finished) return;
  // The pause grows with the pass, so that the readers who would make room are not held up.
  const std::uint64_t pause_ms =
      std::clamp<std::uint64_t>(jobs::to_ms(10 * (os::now() - start)), 20, 1000);
  log->header().next_due.store(os::wall_ms() + pause_ms, seq_cst);  // SYNC(schedule)
}

}  // namespace detail

ScheduleTicket Stream::schedule(const Message& message, Duration delay) const {
  return detail::schedule_at(*state_, message,
                             jobs::ms_after(jobs::to_ms(std::max(delay, Duration::zero()))));
}

ScheduleTicket Stream::schedule(const Message& message, Time time) const {
  return detail::schedule_at(
      *state_, message,
      static_cast<std::uint64_t>(std::max<std::int64_t>(time.time_since_epoch().count(), 0)));
}

bool Stream::cancel(const ScheduleTicket& ticket) const {
  state_->check_usable();
  if (ticket.tier >= format::schedule_tiers.size() || ticket.stream != detail::name_hash(*state_)) {
    os::fail(Errc::invalid_argument, "this ticket is not from " + state_->log->title() +
                                         "; cancel it on the stream that has returned it");
  }
  const detail::Tier tier = detail::open_tier(*state_, ticket.tier, detail::IfMissing::skip);
  if (!tier) return false;
  tier->stream->check_usable();
  return durability::durably(tier->view.log(),
                             [&] { return jobs::cancel_scheduled(tier->view, ticket.id); });
}

}  // namespace shmq
