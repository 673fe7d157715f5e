#include "group/revival.hpp"

#include "group/progress.hpp"
#include "os/random.hpp"

namespace shmq::group {
namespace {

// Keeps the parity, and with it all that administration has stored for the epoch.
format::Epoch begin_epoch(const View& group) {
  for (;;) {
    const Cursor cursor = group.cursor();
    close_last_delivery(group, cursor);
    const format::Epoch epoch =
        cursor.epoch + 2 > format::EpochBits::max ? 2 + (cursor.epoch & 1) : cursor.epoch + 2;
    if (group.replace_cursor(cursor, {cursor.next, 0, 1, epoch})) return epoch;
  }
}

}  // namespace

bool revive(const View& group, const log::Segment& segment, std::uint32_t index,
            DeliveryState desired, Member* member) {
  format::SharedPair& delivery =
      log::preallocate_table(segment, group.index(), index + 1).at(index);
  format::Pair raw = delivery.load();  // SYNC(delivery)
  const DeliveryState before = DeliveryState::decode(raw);
  if (Ledger(group, segment, group.cursor()).pending(index) || before.is_pending()) return false;
  // A rival's step 1 serves us as well, so that two peers cannot keep undoing each other.
  if (before.status != DeliveryStatus::reviving) {
    const format::Pair reviving{
        DeliveryState{.status = DeliveryStatus::reviving, .epoch = before.epoch}.encode().low,
        os::random_word()};
    if (!delivery.replace(std::exchange(raw, reviving), reviving)) return false;  // SYNC(delivery)
  }
  group.block().reach.raise(segment.first() + index + 1);  // SYNC(cursor)
  // No cursor ever has the epoch that was skipped, so a later delivery overrides this stamp.
  desired.epoch = begin_epoch(group) - 1;
  static_cast<void>(group.cursor());
  if (!segment.is_live()) return false;
  // As in a claim, a deletion of the consumer that this misses will set the state back.
  if (member != nullptr && !stay_joined(group, *member, Displace::the_dead)) return false;
  desired.status = DeliveryStatus::pending;
  desired.owner = member != nullptr ? member->owner : group.unowned(format::Why::released);
  return delivery.replace(raw, desired.encode());  // The commit. SYNC(delivery).
}

}  // namespace shmq::group
