#include "snapshot/save_group.hpp"

#include "group/consumer_table.hpp"

namespace shmq::snapshot {
namespace {

Number number_of_unowned(format::Owner owner) {
  const auto why = static_cast<format::Why>(format::UnownedWhy::get(owner));
  if (why == format::Why::failed) return SavedPending::failed;
  return why == format::Why::abandoned ? SavedPending::abandoned : SavedPending::released;
}

// A cell of another epoch tells of an earlier delivery of the entry.
bool moved_before_cut(const log::DeliveryTable& table, std::uint32_t index, format::Epoch epoch) {
  if (index >= table.size()) return false;
  const format::Pair word = table.at(index).load();  // SYNC(delivery)
  const format::DeliveryState delivery = format::DeliveryState::decode(word);
  return delivery.status == format::DeliveryStatus::acknowledged && delivery.epoch == epoch &&
         word.high == format::moved_outside_cut;
}

}  // namespace

GroupSaver::GroupSaver(const group::View& view, const GroupSurvey& survey, const Spill& spill)
    : view_(view),
      name_(view.name()),
      cursor_(survey.cursor),
      next_(cursor_.next),
      reach_(view.reach(view.raw_cursor())),
      place_(survey.place),
      surveyed_(spill, survey.pending) {}

void GroupSaver::pass_dead_letters(Segments& segments, format::Position end) {
  end = std::min(end, reach_);
  for (const format::SegmentRef ref : segments.newest_first()) {
    if (end <= next_) return;
    const auto segment = segments.pin(ref);
    if (!segment || segment->first() >= end) continue;
    const log::DeliveryTable table(*segment, view_.index());
    end = std::min(end, segment->first() + segment->find_end().count);
    for (; end > std::max(next_, segment->first()); --end) {
      const auto index = static_cast<std::uint32_t>(end - 1 - segment->first());
      if (!moved_before_cut(table, index, cursor_.epoch)) continue;
      place_.entries_read += end - next_;
      next_ = end;
      place_.last_delivered_id = segment->record_at(index).id;
      return;
    }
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

bool GroupSaver::look_at(std::uint32_t index, Id id, bool is_present) {
  position_ = ledger_->segment().first() + index;
  if (cursor_.covers(position_)) place_.last_delivered_id = std::max(place_.last_delivered_id, id);
  pending_ = pending_at_cut(index, is_present);
  return pending_.has_value();
}

// An entry whose owner has been deleted since goes to the first worker that finds it.
void GroupSaver::follow_entry(Writer& out) {
  if (position_ < next_) ++place_.passed;
  if (!pending_) return;
  const Number owner = number_of(pending_->owner, out).value_or(SavedPending::abandoned);
  out.put(SavedPending{place_.group, owner, pending_->delivered_ms, pending_->deliveries});
}

void GroupSaver::finish(Writer& out) {
  if (view_.exists()) out.put(place_);
}

std::optional<format::DeliveryState> GroupSaver::pending_now(std::uint32_t index) {
  try {
    if (const auto found = ledger_->pending(index)) return found->delivery;
  } catch (const Error& error) {
    if (error.code() != Errc::no_such_group) throw;
  }
  return std::nullopt;
}

// An entry that is still pending is saved with the owner that it has now.
std::optional<format::DeliveryState> GroupSaver::pending_at_cut(std::uint32_t index,
                                                                bool is_present) {
  const std::optional<format::Pair> surveyed = surveyed_.find(position_);
  if ((position_ >= next_ && !surveyed) || !view_.exists()) return std::nullopt;
  if (const auto now = pending_now(index)) return now;

  std::optional<format::DeliveryState> delivery;
  if (surveyed) {
    delivery = format::DeliveryState::decode(*surveyed);
  } else if (position_ >= cursor_.next && is_present) {
    // It was delivered after the survey, and may have been acknowledged only after the cut.
    delivery = {
        .owner = view_.unowned(format::Why::abandoned), .epoch = cursor_.epoch, .deliveries = 1};
  }
  const bool has_moved = delivery && (moved_before_cut(ledger_->table(), index, delivery->epoch) ||
                                      moved_before_cut(ledger_->table(), index, cursor_.epoch));
  return has_moved ? std::nullopt : delivery;
}

// Writes the consumer if it is new. Empty if it has been deleted.
std::optional<Number> GroupSaver::number_of(format::Owner owner, Writer& out) {
  using format::relaxed;
  if (format::is_unowned(owner)) return number_of_unowned(owner);
  if (const auto known = by_owner_.find(owner); known != by_owner_.end()) return known->second;

  const format::ConsumerEntry& entry = view_.entry_of(owner);  // Its times are only for show.
  SavedConsumer consumer{
      .group = place_.group,
      .name = {},
      .is_held = entry.word.high.load(format::seq_cst) != 0 ? 1U : 0U,  // SYNC(consumer)
      .seen_ms = std::min(max_ms, entry.seen_ms.load(relaxed)),
      .active_ms =
          std::min(max_ms, std::max(entry.read_ms.load(relaxed), entry.claimed_ms.load(relaxed)))};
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
