#include "jobs/key_order.hpp"

#include "group/pending_scan.hpp"

namespace shmq::jobs {

void KeyOrder::extend_to(Position limit) {
  // The position is read first, so if it is of a new epoch, so is the other half. SYNC(cursor).
  const group::Cursor cursor = group::Cursor::decode(group_.block().cursor.load_halves());
  if (std::exchange(epoch_, cursor.epoch) != cursor.epoch) {
    queues_.clear();
    indexed_ = 0;
  }
  delivered_ = cursor.next;
  limit = std::min(limit, delivered_);
  if (limit <= indexed_) return;

  log::Pin pin(group_.log());
  group::PendingScan scan(group_, pin);
  scan.start_near(scanned_);
  scan.set_range(indexed_, limit);
  while (const auto found = scan.next()) {
    const log::Segment& segment = scan.ledger().segment();
    if (const auto key = key_of(entry_at(segment, found->index))) {
      queues_[*key].push_back({segment.ref(), scan.position(*found)});
    }
    indexed_ = scan.position(*found) + 1;
  }
  indexed_ = limit;
  if (const log::Place place = scan.place(); place.link != 0) scanned_ = place;
}

std::optional<KeyOrder::Head> KeyOrder::head_of(Key key, Queue& queue, Position limit) const {
  for (; !queue.empty() && queue.front().position < limit; queue.pop_front()) {
    if (const auto delivery = pending_state(group_, queue.front()))
      return Head{key, queue.front(), *delivery};
  }
  return std::nullopt;
}

std::optional<KeyOrder::Head> KeyOrder::head(Key key, Position limit) {
  extend_to(limit);
  return indexed_head(key, limit);
}

// The entries that other workers have in hand are soon finished, so it looks at the last few
// without putting them in the index.
bool KeyOrder::is_first(Key key, const group::LastDelivery& read) {
  constexpr Position most_unindexed = 16;
  const Position position = read.cursor().next - 1;
  const log::Segment& segment = read.segment;
  if (read.cursor().epoch != epoch_ || indexed_ < segment.first() ||
      position - indexed_ > most_unindexed) {
    return is_first(key, position);
  }
  if (indexed_ != position) {
    group::Ledger ledger(group_, segment, read.cursor());
    for (Position other = indexed_; other < position; ++other) {
      const auto index = static_cast<std::uint32_t>(other - segment.first());
      if (!ledger.pending(index)) {
        note_finished(other);
      } else if (key_of(entry_at(segment, index)) == key) {
        return false;
      }
    }
  }
  return !indexed_head(key, position);
}

std::optional<Location> KeyOrder::parked_head(Key key) {
  const std::uint64_t parkings = group_.block().parkings.load(seq_cst);  // SYNC(parking)
  if (parkings != parkings_) extend_to(group::no_limit);
  parkings_ = parkings;
  const std::optional<Head> found = indexed_head(key, group::no_limit);
  return found && is_parked(group_, found->delivery) ? std::optional(found->location)
                                                     : std::nullopt;
}

std::optional<KeyOrder::Head> KeyOrder::indexed_head(Key key, Position limit) {
  if (queues_.empty()) return std::nullopt;
  const auto place = queues_.find(key);
  if (place == queues_.end()) return std::nullopt;
  std::optional<Head> found = head_of(key, place->second, limit);
  if (place->second.empty()) queues_.erase(place);
  return found;
}

void KeyOrder::sweep(std::vector<Head>& heads) {
  extend_to(group::no_limit);
  for (auto place = queues_.begin(); place != queues_.end();) {
    const std::optional<Head> found = head_of(place->first, place->second, group::no_limit);
    if (found && is_parked(group_, found->delivery)) heads.push_back(*found);
    place = found ? std::next(place) : queues_.erase(place);
  }
}

}  // namespace shmq::jobs
