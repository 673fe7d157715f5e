#include "group/progress.hpp"

#include "group/ledger.hpp"
#include "log/length.hpp"
#include "log/walker.hpp"
#include "reading/reading.hpp"

namespace shmq::group {
namespace {

// The ID that ends the last delivery, or 0-0 if there is none or its segment has retired.
Id last_delivery_id(const View& group, const Cursor& cursor) {
  if (cursor.last_count == 0) return {};
  log::Pin pin(group.log());
  log::Walker walker(pin);
  walker.seek(cursor.next - 1);
  if (walker.position() >= cursor.next) return {};
  return walker.segment().record_at(walker.index()).id;
}

// A group that was put ahead of the stream passes over the entries up to there when it next reads.
Position next_to_deliver(const View& group, const Cursor& cursor) {
  const Id after = group.after(cursor.epoch);
  if (cursor.last_count != 0 || after == Id::min()) return cursor.next;
  log::Pin pin(group.log());
  log::Walker walker(pin);
  walker.seek(cursor.next);
  const auto record = walker.next();
  if (!record || record->id > after) return cursor.next;
  return std::max(cursor.next, reading::resolve(group.log(), Start::after(after)).place.position);
}

}  // namespace

Id last_delivered(const View& group) {
  const Cursor cursor = group.cursor();
  const Id last_id = last_delivery_id(group, cursor);
  return std::max(last_id, format::to_id(group.block().delivered[cursor.epoch & 1].load()));
}

std::uint64_t read_offset(const View& group, format::Epoch epoch) noexcept {
  // SYNC(cursor): stored before the epoch began.
  const std::uint64_t offset = group.block().read_offset[epoch & 1].load(relaxed);
  return offset != format::no_read_offset ? offset
                                          : group.log().header().added_offset.load(relaxed);
}

std::uint64_t entries_read(const View& group) {
  const Cursor cursor = group.cursor();
  const std::uint64_t offset = read_offset(group, cursor.epoch);
  return next_to_deliver(group, cursor) + offset;
}

bool is_fresh(const View& group) {
  const Cursor cursor = group.cursor();
  // SYNC(cursor): stored before the epoch began.
  return last_delivered(group) == group.after(cursor.epoch) &&
         group.block().read_offset[cursor.epoch & 1].load(relaxed) == format::no_read_offset;
}

std::uint64_t lag(const View& group) {
  return log::length_from(group.log(), next_to_deliver(group, group.cursor()));
}

void note_delivered(const View& group, format::Epoch epoch, Id id) noexcept {
  if (group.is_in_epoch(epoch)) format::raise_id(group.block().delivered[epoch & 1], id);
}

void save_last_id(const View& group, format::Pair cursor) {
  const Cursor decoded = Cursor::decode(cursor);
  note_delivered(group, decoded.epoch, last_delivery_id(group, decoded));
}

void close_last_delivery(const View& group, const Cursor& cursor) {
  stamp_last_delivery(group, cursor);
  save_last_id(group, cursor.encode());
}

}  // namespace shmq::group
