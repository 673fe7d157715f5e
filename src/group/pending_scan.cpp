#include "group/pending_scan.hpp"

namespace shmq::group {

PendingScan::PendingScan(const View& group, log::Pin& pin, Id first) : PendingScan(group, pin) {
  Position from = 0;
  if (first > Id{0, 1}) {
    walker_.seek(first);
    from = walker_.position();
  }
  set_range(from, no_limit);
}

void PendingScan::set_range(Position from, Position to) {
  end_ = std::min(to, group_.reach(cursor_));
  const Position floor = read_hint(group_.block().clear_until);
  gap_ = from <= floor ? std::optional(Gap{std::nullopt, floor}) : std::nullopt;
  enter(std::max(from, floor));
}

void PendingScan::close_gap(Position end) {
  const std::optional<Gap> gap = std::exchange(gap_, std::nullopt);
  end = std::min(end, cursor_.next);  // G2 holds only behind the cursor.
  if (!gap || end <= gap->known_end) return;

  const auto write = [&](format::SharedPair& hint) {
    const format::Pair old = hint.load_halves();
    if (group_.is_in_epoch(cursor_.epoch) && (old.high != cursor_.epoch || old.low < end)) {
      hint.replace(old, {end, cursor_.epoch});  // SYNC(hint)
    }
  };
  if (!gap->after) return write(group_.block().clear_until);
  log::Pin pin(group_.log());
  if (const auto segment = log::try_pin(pin, *gap->after)) {
    const log::DeliveryTable table(*segment, group_.index());
    if (table.size() != 0) write(table.header().clear_until);
  }
}

bool PendingScan::enter(Position position) {
  ledger_.reset();
  if (position >= end_) return false;
  walker_.seek(position);
  ledger_.emplace(group_, walker_.segment(), cursor_);
  index_ = walker_.index();
  found_in_segment_ = false;
  return true;
}

bool PendingScan::leave_segment() {
  const log::Segment& segment = walker_.segment();
  if (segment.ref().sequence >= log::tail_ref(group_.log()).sequence) {
    ledger_.reset();
    return false;
  }
  Position next = segment.sealed_end();
  if (found_in_segment_) {
    next = std::max(next, read_hint(ledger_->table().header().clear_until));
    gap_ = Gap{segment.ref(), next};
  }
  const Sequence from = segment.ref().sequence;
  if (!enter(next)) return false;
  if (walker_.segment().ref().sequence <= from) {
    group_.log().fail_corrupt("its segments are out of order");
  }
  return true;
}

std::optional<Pending> PendingScan::next() {
  while (ledger_) {
    if (const auto found = ledger_->next_pending(index_, end_)) {
      close_gap(position(*found));
      found_in_segment_ = true;
      index_ = found->index + 1;
      return found;
    }
    if (!leave_segment()) break;
  }
  close_gap(end_);
  return std::nullopt;
}

}  // namespace shmq::group
