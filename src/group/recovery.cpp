// During recovery the log is this thread's alone, so every access here is relaxed.
#include "group/recovery.hpp"

#include "group/administration.hpp"
#include "group/consumer_table.hpp"
#include "group/ledger.hpp"
#include "log/deletion.hpp"
#include "log/sync.hpp"
#include "log/walker.hpp"

namespace shmq::group {
namespace {

using format::Epoch;

// Whether `stamp` is the epoch `first` or a later one. Epochs wrap.
bool is_from(Epoch stamp, Epoch first) {
  return stamp != 0 && ((stamp - first) & format::EpochBits::max) <= format::EpochBits::max / 2;
}

// A delivery state proves that its owner was admitted, although the table may not say so yet.
void admit_owner(const View& group, Owner owner) {
  if (format::is_unowned(owner) ||
      format::OwnerIndex::get(owner) >= group.block().consumer_limit.load(relaxed)) {
    return;
  }
  format::SharedPair& word = group.entry_of(owner).word;
  if (word.low.load(relaxed) == group.entry_word(format::ConsumerState::acquired, owner)) {
    word.store({group.entry_word(format::ConsumerState::live, owner), format::dead_peer});
  }
}

// Claims that took entries from a consumer may have been lost, and its deletion would drop those.
void cancel_deletion(const View& group, Owner owner) {
  format::SharedPair& word = group.entry_of(owner).word;
  if (!group.may_receive(owner) && (word.high.load(relaxed) & format::leaving_releases) == 0) {
    word.store({group.entry_word(format::ConsumerState::live, owner), format::dead_peer});
  }
}

struct Findings {
  Position next = 0;   // Where the cursor belongs.
  Position reach = 0;  // No entry from here up is pending.
  Epoch newest = 0;
  bool undid_reads = false;
};

// Every entry from `from` up to the cursor should have a stamp of the epoch `first`, or a later.
void examine(const View& group, const log::Segment& segment, Position from, Epoch first, Id after,
             Findings& found) {
  const log::DeliveryTable table(segment, group.index());
  const std::uint32_t count = segment.find_end().count;
  for (std::uint32_t index = 0; index < count; ++index) {
    const Position position = segment.first() + index;
    if (index >= table.size() && position >= found.next) break;
    const DeliveryState delivery =
        DeliveryState::decode({index < table.size() ? table.at(index).low.load(relaxed) : 0, 0});
    if (is_from(delivery.epoch, found.newest)) found.newest = delivery.epoch;
    if (position >= from && position < found.next && !is_from(delivery.epoch, first) &&
        log::is_present(segment, index) && segment.record_at(index).id > after) {
      found.next = position;
    }
    if (!delivery.is_pending()) continue;
    if (position < std::max(found.next, group.block().reach.load(relaxed))) {
      found.reach = position + 1;
      admit_owner(group, delivery.owner);
    } else {
      // Only a read that is being undone can have left it, and it would be delivered twice over.
      const DeliveryState done{.status = DeliveryStatus::acknowledged, .epoch = delivery.epoch};
      table.at(index).store(done.encode());
      found.undid_reads = true;
    }
  }
}

void recover_group(const View& group, log::RecoveryCause cause) {
  format::GroupBlock& block = group.block();
  const Cursor cursor = group.raw_cursor();
  const unsigned parity = cursor.epoch & 1;
  // Listing them also finishes the last admission.
  for (const Owner owner : all_consumers(group)) cancel_deletion(group, owner);
  // In memory a blank delivery state is no fault, and nothing has been lost.
  if (cause == log::RecoveryCause::memory) stamp_last_delivery(group, cursor);
  const format::Pair origin = block.origin[parity].load();
  const Position from = cause == log::RecoveryCause::memory ? cursor.next : origin.low;
  const Id after = group.after(cursor.epoch);

  log::Pin pin(group.log());
  const log::Tail tail = log::find_tail(pin);
  Findings found{.next = std::min(cursor.next, tail.position()), .newest = cursor.epoch};
  log::Walker walker(pin);
  for (walker.seek(Position{0});; walker.seek(walker.segment().sealed_end())) {
    examine(group, walker.segment(), from, static_cast<Epoch>(origin.high), after, found);
    if (walker.segment().ref() == tail.segment.ref()) break;
  }

  if (found.undid_reads) log::sync_all(group.log());  // The new epoch's reach may cover them.

  Id delivered = format::to_id(block.delivered[parity].load());
  walker.seek(found.next);
  if (found.next != cursor.next || cursor.last_count != 0) {
    const auto before = walker.previous();
    delivered = std::max(after, before ? before->id : std::min(delivered, tail.end.id));
  }
  Epoch epoch = next_epoch(found.newest);
  if ((epoch & 1) == parity) epoch = next_epoch(epoch);
  block.reach.store(std::max(found.reach, std::min(block.reach.load(relaxed), tail.position())),
                    relaxed);
  block.clear_until.store({});
  start_epoch(block, cursor,
              {epoch, found.next, after, delivered, block.read_offset[parity].load(relaxed)});
  block.bumped_epoch.store(epoch, relaxed);  // No recycler is running, so no bump is needed.
}

}  // namespace

void recover_groups(Log& log, log::RecoveryCause cause) {
  for_each_group(log, [cause](const View& group) { recover_group(group, cause); });
}

}  // namespace shmq::group
