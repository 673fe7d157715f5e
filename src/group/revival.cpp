#include "group/revival.hpp"

#include "group/progress.hpp"
#include "os/process.hpp"

namespace shmq::group {
namespace {

// Keeps the parity, and with it all that administration has stored for the epoch.
format::Epoch begin_epoch(const View& group) {
  for (;;) {
    const Cursor cursor = group.cursor();
    close_grant(group, cursor);
    const format::Epoch epoch =
        cursor.epoch + 2 > format::EpochBits::max ? 2 + (cursor.epoch & 1) : cursor.epoch + 2;
    if (group.replace_cursor(cursor, {cursor.next, 0, 1, epoch})) return epoch;
  }
}

}  // namespace

bool revive(const View& group, const log::Segment& segment, std::uint32_t index, Cell desired,
            Member* member) {
  format::SharedPair& cell = log::back_column(segment, group.index(), index + 1).cell(index);
  format::Pair raw = cell.load();  // SYNC(cell)
  const Cell before = Cell::decode(raw);
  if (Ledger(group, segment, group.cursor()).pending(index) || before.is_pending()) return false;
  // A rival's first step serves us as well, so that two cannot keep undoing each other.
  if (before.state != CellState::reviving) {
    const format::Pair reviving{
        Cell{.state = CellState::reviving, .epoch = before.epoch}.encode().low, os::random_word()};
    if (!cell.replace(std::exchange(raw, reviving), reviving)) return false;  // SYNC(cell)
  }
  group.block().reach.raise(segment.first() + index + 1);  // SYNC(cursor)
  // No cursor ever has the epoch that was skipped, so a grant overrides this stamp.
  desired.epoch = begin_epoch(group) - 1;
  static_cast<void>(group.cursor());
  if (!log::is_live(group.log(), segment.ref())) return false;
  // As in a claim: a deletion of the consumer that this misses will set the cell back.
  if (member != nullptr && !stay_joined(group, *member, Displace::the_dead)) return false;
  desired.state = CellState::pending;
  desired.owner = member != nullptr ? member->owner : group.nobody(format::Why::released);
  return cell.replace(raw, desired.encode());  // The commit. SYNC(cell).
}

}  // namespace shmq::group
