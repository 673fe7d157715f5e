#include "snapshot/save_group.hpp"

#include "group/progress.hpp"
#include "group/roster.hpp"

namespace shmq::snapshot {
namespace {

Number number_of_nobody(format::Owner owner) {
  const auto why = static_cast<format::Why>(format::NobodyWhy::get(owner));
  if (why == format::Why::failed) return SavedPending::failed;
  return why == format::Why::abandoned ? SavedPending::abandoned : SavedPending::released;
}

}  // namespace

GroupSaver::GroupSaver(const group::View& view) : view_(view), name_(view.name()) {
  using format::relaxed;
  for (;;) {
    const format::Epoch epoch = view_.cursor().epoch;
    place_.last_delivered_id = group::last_delivered(view_);
    place_.after = view_.after(epoch);
    // SYNC(cursor): stored before the epoch began.
    const std::uint64_t offset = view_.block().read_offset[epoch & 1].load(relaxed);
    cursor_ = view_.cursor();
    if (cursor_.epoch != epoch) continue;
    reach_ = view_.reach(cursor_);
    place_.entries_read = cursor_.next + (offset != format::no_read_offset
                                              ? offset
                                              : view_.log().header().added_offset.load(relaxed));
    return;
  }
}

void GroupSaver::begin(Number number, Writer& out) {
  place_.group = number;
  out.put(SavedGroup{name_});
  try {
    for (const format::Owner owner : group::all_consumers(view_)) number_of(owner, out);
  } catch (const Error& error) {
    if (error.code() != Errc::no_such_group) throw;
  }
}

void GroupSaver::enter(const log::Segment& segment) { ledger_.emplace(view_, segment, cursor_); }

bool GroupSaver::look_at(std::uint32_t index, Id id) {
  index_ = index;
  if (cursor_.grants(ledger_->segment().first() + index)) {
    place_.last_delivered_id = std::max(place_.last_delivered_id, id);
  }
  find_pending();
  return pending_.has_value();
}

void GroupSaver::follow_entry(Writer& out) {
  if (ledger_->segment().first() + index_ < cursor_.next) ++place_.passed;
  // An owner that has just been deleted may have had the entry claimed from it first.
  for (; pending_; find_pending()) {
    const format::Cell& cell = pending_->cell;
    if (const auto owner = number_of(cell.owner, out)) {
      return out.put(SavedPending{place_.group, *owner, cell.delivered_ms, cell.deliveries});
    }
  }
}

void GroupSaver::finish(Writer& out) {
  if (view_.exists()) out.put(place_);
}

// What is delivered after the group's place was taken lies ahead of that place, and so is unread.
void GroupSaver::find_pending() {
  pending_.reset();
  if (ledger_->segment().first() + index_ >= reach_ || !view_.exists()) return;
  try {
    pending_ = ledger_->pending(index_);
  } catch (const Error& error) {
    if (error.code() != Errc::no_such_group) throw;
  }
}

// Writes the consumer if it is new. Empty if it has been deleted.
std::optional<Number> GroupSaver::number_of(format::Owner owner, Writer& out) {
  using format::relaxed;
  if (format::is_nobody(owner)) return number_of_nobody(owner);
  if (const auto known = by_owner_.find(owner); known != by_owner_.end()) return known->second;

  const format::ConsumerEntry& entry = view_.entry_of(owner);  // Its times are only for show.
  SavedConsumer consumer{
      .group = place_.group,
      .name = {},
      .is_held = entry.word.high.load(format::seq_cst) != 0 ? 1U : 0U,  // SYNC(consumer)
      .seen_ms = std::min(max_ms, entry.seen_ms.load(relaxed)),
      .active_ms = std::min(
          max_ms, std::max(entry.granted_ms.load(relaxed), entry.claimed_ms.load(relaxed)))};
  std::optional<std::string> name;
  try {
    name = group::consumer_name(view_, owner);
  } catch (const Error& error) {
    if (error.code() != Errc::no_such_group) throw;
  }
  if (!name) return std::nullopt;
  if (!by_name_.contains(*name)) {
    // So many have come and gone during the save that a group could not hold them all.
    if (by_name_.size() == limits::consumers_per_group) return SavedPending::abandoned;
    consumer.name = *name;
    out.put(consumer);
    by_name_.emplace(*name, SavedPending::first_consumer + by_name_.size());
  }
  return by_owner_[owner] = by_name_.at(*name);
}

}  // namespace shmq::snapshot
