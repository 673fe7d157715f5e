#include "group/round.hpp"

#include "group/pending_scan.hpp"

namespace shmq::group {
namespace {

using std::chrono::milliseconds;

constexpr std::uint64_t patrol_interval_ms = 20;
// Finds what nobody announced: a claim for this consumer, or a release whose maker died.
constexpr std::uint64_t round_interval_ms = 1000;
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

std::optional<Cell> Round::decide(const Cell& cell, std::uint64_t now_ms) {
  std::uint64_t due = 0;
  if (format::is_nobody(cell.owner)) {
    // A longer wait than any that workers ask for means that the clock has stepped back.
    if (cell.delivered_ms <= now_ms + count_of(rules_.longest_delay) + 1) due = cell.delivered_ms;
  } else if (cell.owner != member_.owner) {
    due = cell.delivered_ms + count_of(rules_.lease) + 1;  // The time was rounded down.
  }
  if (due > now_ms) {
    earliest_ms_ = std::min(earliest_ms_, due);
    return std::nullopt;
  }
  Cell ours = delivered_again(cell, now_ms);
  if (cell.deliveries >= rules_.max_deliveries) ours.deliveries = cell.deliveries;
  return ours;
}

std::optional<Errand> Round::next(log::Pin& pin, std::vector<Entry>& entries) {
  const std::uint64_t now_ms = os::wall_ms();
  if (!resume_) {
    resume_ = Id::min();
    releases_seen_ = group_.block().releases.load(seq_cst);  // SYNC(release): before the scan.
    looks_ = 0;
    earliest_ms_ = now_ms + std::min(round_interval_ms, count_of(rules_.lease));
  }
  const auto choose = [&](const Cell& cell) { return decide(cell, now_ms); };
  PendingScan scan(group_, pin, *resume_);
  while (const auto found = scan.next()) {
    ++looks_;
    if (!choose(found->cell)) continue;  // Even if it is gone: its consumer may be at work on it.
    const Take take = take_pending(group_, member_, scan.ledger(), found->index, choose);
    if (take.result != Take::Result::taken && take.result != Take::Result::gone) continue;
    const log::Record record = scan.record(*found);
    if (take.result == Take::Result::taken) {
      scan.ledger().segment().append_to(entries, record, take.after.deliveries);
    }
    resume_ = record.id.next();
    return Errand{record.id, take};
  }
  resume_.reset();
  ended_ms_ = now_ms;
  return std::nullopt;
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
