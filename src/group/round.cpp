#include "group/round.hpp"

namespace shmq::group {
namespace {

using std::chrono::milliseconds;

constexpr std::uint64_t patrol_interval_ms = 20;
// Finds what nobody announced: a claim for this consumer, or a release whose maker died.
constexpr std::uint64_t round_interval_ms = 1000;
// After a dead letter that is too large, the wait before the next one is tried.
constexpr std::uint64_t next_letter_ms = 50;
// Rounds of a long pending list pause in proportion, so that they take a small part of the time.
constexpr std::uint64_t looks_per_ms_of_rest = 10'000;

std::uint64_t count_of(milliseconds time) { return static_cast<std::uint64_t>(time.count()); }

}  // namespace

void patrol(const View& group, std::uint64_t now_ms) {
  auto& patrolled_ms = group.block().patrolled_ms;  // Only saves work.
  const std::uint64_t last = patrolled_ms.load(relaxed);
  if (std::max(last, now_ms) - std::min(last, now_ms) < patrol_interval_ms) return;
  if (patrolled_ms.replace(last, now_ms, relaxed)) dismiss_departed(group);
}

std::uint64_t Round::due_ms() const noexcept {
  const bool released = group_.block().releases.load(seq_cst) != releases_seen_;  // SYNC(release)
  return std::max(released ? 0 : earliest_ms_, ended_ms_ + looks_ / looks_per_ms_of_rest);
}

bool Round::is_due(std::uint64_t now_ms) const noexcept {
  return time_left(now_ms) == milliseconds::zero();
}

milliseconds Round::time_left(std::uint64_t now_ms) const noexcept {
  const bool clock_stepped_back = now_ms + patrol_interval_ms < ended_ms_;
  if (resume_ || clock_stepped_back) return {};
  const std::uint64_t due = due_ms();
  return milliseconds(due - std::min(due, now_ms));
}

bool Round::has_come(std::uint64_t due_ms, std::uint64_t now_ms) noexcept {
  if (due_ms > now_ms) earliest_ms_ = std::min(earliest_ms_, due_ms);
  return due_ms <= now_ms;
}

// A longer wait than any that workers ask for means that the clock has stepped back.
bool Round::is_implausible(std::uint64_t due_ms, std::uint64_t now_ms) const noexcept {
  return due_ms > now_ms + count_of(rules_.longest_delay) + 1;
}

std::uint64_t Round::lease_end(std::uint64_t delivered_ms) const noexcept {
  return delivered_ms + count_of(rules_.lease) + 1;  // The time was rounded down.
}

bool Round::is_held_back(std::uint32_t deliveries, Position position,
                         std::uint64_t now_ms) const noexcept {
  return deliveries >= rules_.max_deliveries &&
         (now_ms < letters_due_ms_ || position < letters_from_);
}

bool Round::may_have_work(const PendingSpan& span, std::uint64_t now_ms) noexcept {
  if (is_held_back(span.fewest_deliveries, span.end - 1, now_ms)) return false;
  return span.has(member_.owner) || is_implausible(span.last_due_ms, now_ms) ||
         has_come(std::min(span.first_due_ms, lease_end(span.oldest_owned_ms)), now_ms);
}

std::optional<Cell> Round::decide(const Cell& cell, Position position, std::uint64_t now_ms) {
  if (is_held_back(cell.deliveries, position, now_ms)) return std::nullopt;
  std::uint64_t due = 0;
  if (format::is_nobody(cell.owner)) {
    if (!is_implausible(cell.delivered_ms, now_ms)) due = cell.delivered_ms;
  } else if (cell.owner != member_.owner) {
    due = lease_end(cell.delivered_ms);
  }
  if (!has_come(due, now_ms)) return std::nullopt;
  Cell ours = delivered_again(cell, now_ms);
  if (cell.deliveries >= rules_.max_deliveries) ours.deliveries = cell.deliveries;
  return ours;
}

void Round::begin(std::uint64_t now_ms) {
  resume_ = 0;
  releases_seen_ = group_.block().releases.load(seq_cst);  // SYNC(release): before the scan.
  looks_ = 0;
  began_ms_ = now_ms;
  earliest_ms_ = now_ms + std::min(round_interval_ms, count_of(rules_.lease));
  letters_due_ms_ = std::min(letters_due_ms_, now_ms + round_interval_ms);  // If the clock stepped.
  index_.refresh(group_);
}

void Round::finish(std::uint64_t now_ms) {
  resume_.reset();
  ended_ms_ = now_ms;
  if (letters_from_ != 0 && letters_due_ms_ <= began_ms_) {
    // Every dead letter has had its try, so the next try is for the oldest again.
    letters_from_ = 0;
    letters_due_ms_ += round_interval_ms;
    earliest_ms_ = std::min(earliest_ms_, letters_due_ms_);
  } else if (letters_due_ms_ > began_ms_) {
    earliest_ms_ = std::min(earliest_ms_, letters_due_ms_);
  }
}

std::optional<Errand> Round::search(PendingScan& scan, std::uint64_t now_ms,
                                    std::vector<Entry>& entries) {
  while (const auto found = scan.next()) {
    ++looks_;
    const Position position = scan.position(*found);
    const auto choose = [&](const Cell& cell) { return decide(cell, position, now_ms); };
    if (!choose(found->cell)) continue;  // Even if it is gone: its consumer may be at work on it.
    const Take take = take_pending(group_, member_, scan.ledger(), found->index, choose);
    if (take.result != Take::Result::taken && take.result != Take::Result::gone) continue;
    const log::Record record = scan.record(*found);
    if (take.result == Take::Result::taken) {
      scan.ledger().segment().append_to(entries, record, take.after.deliveries);
    }
    resume_ = position + 1;
    return Errand{record.id, take};
  }
  return std::nullopt;
}

std::optional<Errand> Round::next(log::Pin& pin, std::vector<Entry>& entries) {
  const std::uint64_t now_ms = os::wall_ms();
  if (!resume_) begin(now_ms);
  const Position from = resume_.value_or(0);
  PendingScan scan(group_, pin);
  for (auto place = index_.spans().upper_bound(from); place != index_.spans().end(); ++place) {
    const PendingSpan& span = place->second;
    if (!may_have_work(span, now_ms)) continue;
    scan.set_range(std::max(from, span.first), span.end);
    if (const auto errand = search(scan, now_ms, entries)) return errand;
  }
  finish(now_ms);
  return std::nullopt;
}

void Round::hold_back_letters(bool only_this_one) {
  letters_due_ms_ = os::wall_ms() + (only_this_one ? next_letter_ms : round_interval_ms);
  if (only_this_one) letters_from_ = resume_.value_or(0);
}

bool Round::put_back(Id id, std::uint64_t due_ms) {
  log::Pin pin(group_.log());
  log::Walker walker(pin);
  if (!walker.find(id)) return false;
  Ledger ledger(group_, walker.segment(), group_.cursor());
  for (;;) {
    const auto found = ledger.pending(walker.index() - 1);
    if (!found || found->cell.owner != member_.owner) return false;
    const Cell waiting{CellState::pending, group_.nobody(format::Why::failed), found->cell.epoch,
                       due_ms, found->cell.deliveries};
    if (ledger.replace(*found, waiting)) break;
  }
  group_.block().releases.fetch_add(1, seq_cst);  // SYNC(release)
  return true;
}

}  // namespace shmq::group
