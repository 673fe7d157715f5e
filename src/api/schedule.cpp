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
#include "api/companions.hpp"
#include "catalog/companions.hpp"
#include "jobs/backoff.hpp"
#include "jobs/companions.hpp"
#include "jobs/timetable.hpp"

namespace shmq {
namespace detail {

struct Timetables {
  std::array<jobs::Timetable, format::schedule_tiers.size()> of_tier;
};

namespace {

// A pass delivers this many if they are due, so that the stream catches up whatever its readers
// ask for.
constexpr std::size_t fewest_per_pass = 64;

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

Tiers open_tiers(const StreamState& stream) {
  Tiers tiers;
  for (std::size_t number = 0; number < tiers.size(); ++number)
    tiers.at(number) = find_tier(stream, number);
  return tiers;
}

// The entries that are due in all the tiers, in the order of their times.
class DueEntries {
 public:
  DueEntries(const Tiers& tiers, Timetables& timetables, std::uint64_t now_ms) noexcept
      : tiers_(tiers), timetables_(timetables.of_tier), now_ms_(now_ms) {}

  // Delivers the first, and on a disk those that can share its syncs. Returns how many that was.
  std::size_t deliver_some(const StreamState& stream) {
    const std::optional<InTier> first = peek();
    if (!first) return 0;
    jobs::Timetable& timetable = timetables_.at(first->tier);
    batch_.clear();
    for (std::optional<InTier> next = first;
         next && next->tier == first->tier && jobs::can_share_syncs(batch_, next->entry);
         next = stream.log->is_durable() ? peek() : std::nullopt) {
      batch_.push_back(next->entry);
      timetable.take();
    }
    jobs::deliver_scheduled(tiers_.at(first->tier)->view, batch_, *stream.log,
                            [&stream] { stream.emit("xadd"); });
    timetable.settle(batch_);
    return batch_.size();
  }

 private:
  struct InTier {
    std::size_t tier;
    jobs::DueEntry entry;
  };

  // Of two entries with one time, that in the later tier was scheduled first.
  std::optional<InTier> peek() {
    std::optional<InTier> first;
    for (std::size_t tier = 0; tier < tiers_.size(); ++tier) {
      if (!tiers_.at(tier)) continue;
      if (const auto due = timetables_.at(tier).first_due(first ? first->entry.due_ms : now_ms_))
        first = {tier, *due};
    }
    return first;
  }

  const Tiers& tiers_;
  decltype(Timetables::of_tier)& timetables_;
  std::uint64_t now_ms_;
  std::vector<jobs::DueEntry> batch_;
};

void deliver_due(const StreamState& stream, std::size_t most) {
  const std::uint64_t now_ms = os::wall_ms();
  const Tiers tiers = open_tiers(stream);
  const os::Pool<Timetables>::Loan loan(stream.timetables);
  // A pass that throws leaves none behind.
  std::shared_ptr<Timetables> timetables = std::move(loan.object());
  if (!timetables) timetables = std::make_shared<Timetables>();
  std::array<Position, format::schedule_tiers.size()> ends{};
  for (std::size_t number = 0; number < tiers.size(); ++number) {
    if (const Tier& tier = tiers.at(number)) {
      ends.at(number) = log::tail_position(tier->view.log());
      jobs::file_new_entries(tier->view);
      timetables->of_tier.at(number).catch_up(tier->view);
    }
  }
  DueEntries due(tiers, *timetables, now_ms);
  for (std::size_t count = 0; count < most;) {
    const std::size_t delivered = due.deliver_some(stream);
    if (delivered == 0) break;
    count += delivered;
  }
  std::uint64_t next_ms = next_second(now_ms);
  for (std::size_t number = 0; number < tiers.size(); ++number) {
    if (tiers.at(number)) next_ms = std::min(next_ms, timetables->of_tier.at(number).next_ms());
  }
  next_ms = std::max<std::uint64_t>(next_ms, 1);
  loan.object() = std::move(timetables);

  stream.log->header().next_due.store(next_ms, seq_cst);  // SYNC(schedule)
  const Tiers now_there = open_tiers(stream);
  for (std::size_t number = 0; number < tiers.size(); ++number) {
    if (const Tier& tier = now_there.at(number)) {
      lower_hint(*stream.log,
                 std::min(next_ms, jobs::earliest_from(tier->view.log(), ends.at(number))));
      jobs::trim_finished(tier->view);
    }
  }
}

std::uint64_t lineage_of(const StreamState& stream) {
  return format::Companions::LineageBits::get(catalog::companions_of(*stream.log).word);
}

ScheduleTicket schedule_at(const StreamState& stream, const Message& message,
                           std::uint64_t due_ms) {
  const std::uint64_t now_ms = os::wall_ms();
  stream.check_usable();
  writing::size_of(*stream.log, std::span(&message, 1));  // Throws if the stream would refuse it.
  if (due_ms >= format::parked_ms)
    os::fail(Errc::invalid_argument, "an entry cannot be scheduled for after the year 2500");
  std::uint8_t number = 0;
  while (due_ms - std::min(due_ms, now_ms) > format::schedule_tiers.at(number).longest_ms) ++number;
  const Tier tier = ensure_tier(stream, number);
  Log& companion = tier->view.log();
  tier->stream->check_usable();
  log::check_syncs(companion);

  const std::string due_text = std::to_string(due_ms);
  const std::vector<Field> fields = jobs::scheduled_fields(message, due_text);
  const Message stored(fields);
  lower_hint(*stream.log, next_second(now_ms));
  const writing::Outcome outcome =
      writing::append_anywhere(companion, std::span(&stored, 1), {}, now_ms);
  if (!outcome.ok()) writing::fail_add(companion, outcome);
  lower_hint(*stream.log, due_ms);
  stream.store->peer.after_commit([&] { jobs::file_new_entries(tier->view); });
  durability::make_durable(companion);
  return {outcome.id, number, lineage_of(stream)};
}

}  // namespace

void StreamState::deliver_scheduled(std::size_t wanted) const noexcept {
  bool has_finished = false;
  const os::Instant start = os::now();
  store->peer.do_housekeeping([&] {
    // A full stream is no fault. Its entries go on waiting.
    has_finished =
        !os::throws(Errc::full, [&] { deliver_due(*this, std::max(wanted, fewest_per_pass)); });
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
  if (ticket.tier >= format::schedule_tiers.size() ||
      ticket.stream != detail::lineage_of(*state_)) {
    os::fail(Errc::invalid_argument, "this ticket is not from " + state_->log->title() +
                                         ", or is from an earlier stream of that name; cancel it "
                                         "on the stream that has returned it");
  }
  const detail::Tier tier = detail::find_tier(*state_, ticket.tier);
  if (!tier) return false;
  tier->stream->check_usable();
  return durability::durably(tier->view.log(),
                             [&] { return jobs::cancel_scheduled(tier->view, ticket.id); });
}

}  // namespace shmq
