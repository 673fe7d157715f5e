#include "jobs/pending_pass.hpp"

namespace shmq::jobs {
namespace {

// A pass runs at least this often, to find the changes that notify no worker: an entry that was
// claimed for this consumer, or one that was released by a process that then died.
constexpr std::uint64_t pass_interval_ms = 1000;
// After a dead letter proves too large, the worker waits this long before it tries the next.
constexpr std::uint64_t next_dead_letter_ms = 50;
// The pause after a pass grows with its length, so that passes take a small part of the time.
constexpr std::uint64_t scanned_per_ms_of_pause = 10'000;
constexpr std::uint64_t clock_tolerance_ms = 20;

}  // namespace

std::chrono::milliseconds PendingPass::time_left(std::uint64_t now_ms) const noexcept {
  const bool clock_stepped_back = now_ms + clock_tolerance_ms < ended_ms_;
  if (resume_ || clock_stepped_back) return {};
  const std::uint64_t releases = group_.block().releases.load(seq_cst);  // SYNC(release)
  const std::uint64_t due = std::max(releases != releases_seen_ ? 0 : earliest_ms_,
                                     ended_ms_ + scanned_ / scanned_per_ms_of_pause);
  return std::chrono::milliseconds(due - std::min(due, now_ms));
}

bool PendingPass::may_have_work(const group::PendingSpan& span, std::uint64_t now_ms) noexcept {
  if (is_postponed(span.fewest_deliveries, span.end - 1, now_ms)) return false;
  const bool only_deferred = span.counts.size() == 1 && span.has(group_.unowned(Why::deferred));
  return span.has(member_.owner) || (!only_deferred && is_implausible(span.last_due_ms, now_ms)) ||
         (!options_.order_by && span.last_due_ms == format::parked_ms) ||
         check_due(std::min(span.first_due_ms, lease_end(span.oldest_owned_ms)), now_ms);
}

std::optional<DeliveryState> PendingPass::decide(const DeliveryState& delivery, Position position,
                                                 std::uint64_t now_ms) {
  if (is_postponed(delivery.deliveries, position, now_ms)) return std::nullopt;
  std::uint64_t due = 0;
  if (delivery.owner == group_.unowned(Why::deferred)) {
    // A worker that keeps no order takes what others have parked, since they may have gone for
    // good.
    if (options_.order_by || !is_parked(group_, delivery)) due = delivery.delivered_ms;
  } else if (format::is_unowned(delivery.owner)) {
    if (!is_implausible(delivery.delivered_ms, now_ms)) due = delivery.delivered_ms;
  } else if (delivery.owner != member_.owner) {
    due = lease_end(delivery.delivered_ms);
  }
  if (!check_due(due, now_ms)) return std::nullopt;
  DeliveryState ours = group::delivered_again(delivery, now_ms);
  if (delivery.deliveries >= max_deliveries_) ours.deliveries = delivery.deliveries;
  return ours;
}

// An entry's first takeover is immediate. From then on it may be what kills its workers, so it
// waits as after any failure. What a worker finds under its own name as it starts was left by a
// crash too.
bool PendingPass::backs_off_after_crash(group::PendingScan& scan, const group::Pending& found,
                                        std::uint64_t now_ms) {
  DeliveryState waiting = found.delivery;
  const bool has_crashed = waiting.owner == group_.unowned(Why::abandoned) ||
                           (waiting.owner == member_.owner && ended_ms_ == 0);
  if (!has_crashed || waiting.deliveries < 2 || waiting.deliveries >= max_deliveries_) return false;
  const std::uint64_t delay_ms = backoff_ms(options_, waiting.deliveries, scan.position(found));
  if (delay_ms == 0) return false;
  waiting.status = format::DeliveryStatus::pending;
  waiting.owner = group_.unowned(Why::failed);
  waiting.delivered_ms = ms_after(delay_ms);
  check_due(waiting.delivered_ms, now_ms);
  if (scan.ledger().replace(found, waiting)) group_.announce_release();
  return true;
}

void PendingPass::begin(std::uint64_t now_ms) {
  resume_ = 0;
  // SYNC(release): this load precedes the scan.
  releases_seen_ = group_.block().releases.load(seq_cst);
  scanned_ = 0;
  began_ms_ = now_ms;
  earliest_ms_ = now_ms + std::min(pass_interval_ms, lease_ms_);
  // The clock may have stepped back since dead letters were postponed.
  dead_letters_due_ms_ = std::min(dead_letters_due_ms_, now_ms + pass_interval_ms);
  index_.refresh(group_);
}

void PendingPass::finish(std::uint64_t now_ms) {
  resume_.reset();
  ended_ms_ = now_ms;
  const bool were_due = dead_letters_due_ms_ <= began_ms_;
  if (were_due && dead_letters_from_ == 0) return;
  if (were_due) {
    // The worker has tried every dead letter, so it starts again from the oldest.
    dead_letters_from_ = 0;
    dead_letters_due_ms_ += pass_interval_ms;
  }
  earliest_ms_ = std::min(earliest_ms_, dead_letters_due_ms_);
}

std::optional<ClaimedEntry> PendingPass::search(group::PendingScan& scan, std::uint64_t now_ms,
                                                std::vector<Entry>& entries) {
  while (const auto found = scan.next()) {
    ++scanned_;
    const Position position = scan.position(*found);
    const auto choose = [&](const DeliveryState& delivery) {
      return decide(delivery, position, now_ms);
    };
    // Skips even a trimmed entry that is not due, since its consumer may still be handling it.
    if (!choose(found->delivery) || backs_off_after_crash(scan, *found, now_ms)) continue;
    const auto take = group::take_pending(group_, member_, scan.ledger(), found->index, choose);
    const bool is_taken = take.result == group::Take::Result::taken;
    if (!is_taken && take.result != group::Take::Result::gone) continue;
    const log::Record record = scan.record(*found);
    if (is_taken) scan.ledger().segment().append_to(entries, record, take.after.deliveries);
    resume_ = position + 1;
    return ClaimedEntry{record.id, {scan.ledger().segment().ref(), position}, take.before};
  }
  return std::nullopt;
}

std::optional<ClaimedEntry> PendingPass::claim_next(log::Pin& pin, std::vector<Entry>& entries) {
  const std::uint64_t now_ms = os::wall_ms();
  if (!resume_) begin(now_ms);
  const Position from = resume_.value_or(0);
  group::PendingScan scan(group_, pin);
  for (auto place = index_.spans().upper_bound(from); place != index_.spans().end(); ++place) {
    const group::PendingSpan& span = place->second;
    if (!may_have_work(span, now_ms)) continue;
    scan.set_range(std::max(from, span.first), span.end);
    if (const auto claimed = search(scan, now_ms, entries)) return claimed;
  }
  finish(now_ms);
  return std::nullopt;
}

void PendingPass::postpone_dead_letters(bool only_this_one) {
  dead_letters_due_ms_ = os::wall_ms() + (only_this_one ? next_dead_letter_ms : pass_interval_ms);
  if (only_this_one) dead_letters_from_ = resume_.value_or(0);
}

}  // namespace shmq::jobs
