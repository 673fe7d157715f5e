#include "log/walker.hpp"

#include <algorithm>

#include "log/deletion.hpp"
#include "log/delivery_table.hpp"

namespace shmq::log {

[[gnu::flatten, gnu::noinline]] format::Link collect_run(Place& place, std::size_t most,
                                                         std::uint32_t deliveries,
                                                         std::vector<Entry>& entries) noexcept {
  const Segment& segment = place.segment;
  std::uint32_t index = place.index();
  std::uint32_t offset = place.link;
  const std::uint32_t behind = index + 2;
  format::Link next = format::link_empty;
  for (; most != 0; --most, next = format::link_empty) {
    next = segment.link_at(offset);  // SYNC(commit), SYNC(wake)
    Record record;
    if (format::decode_record(segment, next, index, record) != nullptr ||
        entries.size() == entries.capacity()) {
      break;
    }
    segment.append_to(entries, record, deliveries);
    offset = record.link();
    place.usual_bytes = offset - next;
    // Each link leads to the next miss. Only a reader that is behind looks ahead, since one that
    // is not would take lines from under the writer.
    if (++index > behind) {
      __builtin_prefetch(segment.data() + offset + 384);
      __builtin_prefetch(segment.data() + offset + 384 + 64);
    }
  }
  place.link = offset;
  place.position = place.segment.first() + index;
  return next;
}

namespace {

// The kernel's own read-ahead is off for a log on a disk: see os::File::read_at_random().
void read_ahead(const Segment& segment) {
  os::read_ahead({segment.data(), segment.allocated()});
  for (GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    if (const DeliveryTable table(segment, group); table.size() != 0) os::read_ahead(table.bytes());
  }
}

}  // namespace

bool Walker::miss(SegmentRef ref) {
  at_.segment = {};
  check_was_retired(log(), ref);
  return false;
}

void Walker::seek_index(std::uint32_t index) {
  at_.link = index == 0 ? format::first_link : at_.segment.record_at(index - 1).link();
  at_.position = at_.segment.first() + index;
}

void Walker::seek(Position position) {
  for (;;) {
    SegmentRef ref = tail_ref(log());
    // These reads only spare the scan: enter() finds out if they were another segment's.
    const format::Slot* const table = log().front().slots;
    if (position < table[ref.slot].first.load(relaxed)) {
      const bool here = is_somewhere() && at_.segment.ref().sequence < ref.sequence &&
                        position >= at_.segment.first() &&
                        position < Sealed{at_.segment.ref(), &at_.segment.slot()}.end();
      ref = here ? at_.segment.ref() : oldest_segment(log(), [position](const Sealed& sealed) {
        return sealed.end() > position;
      });
    }
    if (!enter(ref)) continue;
    const Position index = position - std::min(position, at_.segment.first());
    seek_index(static_cast<std::uint32_t>(std::min<Position>(index, UINT32_MAX)));
    return;
  }
}

void Walker::seek(Id id) {
  // The stream's end at one moment decides whether the ID lies ahead; the rest cannot change.
  if (seek_end() < id) return;
  if (id <= at_.segment.header().base) {
    const auto reaches = [id](const Sealed& sealed) {
      return sealed.count() != 0 && sealed.last_id() >= id;
    };
    while (!enter(oldest_segment(log(), reaches))) {
    }
  }
  seek_index(at_.segment.lower_bound(id));
}

Id Walker::seek_end() {
  for (;;) {
    if (!enter(tail_ref(log()))) continue;
    const End end = at_.segment.find_end();
    if (end.link == format::link_empty) {
      at_.link = end.link_offset;
      at_.position = at_.segment.first() + end.count;
      return end.id;
    }
    follow_seal(at_.segment, end.link);
  }
}

bool Walker::cross_seal() {
  if (format::is_record(last_link_)) return true;  // Only a deletion was in the way.
  const Sequence from = at_.segment.ref().sequence;
  // What has been read stays good; the next call reports the deletion.
  if (keeping_ && last_link_ == format::link_destroyed) return false;
  const SegmentRef next = follow_seal(at_.segment, last_link_);
  if (keeping_ && horizon_ == 0) horizon_ = tail_ref(log()).sequence;
  if (keeping_ && from >= horizon_) return false;

  const Position position = at_.position;
  if (enter(next)) {
    seek_index(0);
    if (log().is_durable() && tail_ref(log()) != next) read_ahead(at_.segment);
  } else {
    seek(position);
  }
  if (at_.position < position || at_.segment.ref().sequence <= from) {
    log().fail_corrupt("its segments are out of order");
  }
  return true;
}

std::optional<Record> Walker::previous() {
  for (Sequence below = at_.segment.ref().sequence; !is_somewhere() || index() == 0;) {
    const auto before = segment_before(log(), below);
    if (!before) return std::nullopt;
    below = before->sequence;
    if (enter(*before)) seek_index(at_.segment.find_end().count);
  }
  const Record record = at_.segment.record_at(index() - 1);
  seek_index(index() - 1);
  return record;
}

std::optional<Record> Walker::next_undeleted() {
  for (;;) {
    const auto record = next();
    if (!record || !at_.segment.is_deleted(index() - 1)) return record;
    seek_index(skip_deleted(at_.segment, index()));
  }
}

std::optional<Record> Walker::previous_undeleted() {
  for (;;) {
    const auto record = previous();
    if (!record || !at_.segment.is_deleted(index())) return record;
    seek_index(skip_deleted_back(at_.segment, index()));
  }
}

std::optional<Record> Walker::find(Id id) {
  seek(id);
  const auto record = next();
  return record && record->id == id ? record : std::nullopt;
}

// Whatever collect_run() cannot do is done here, one entry at a time.
std::uint32_t Walker::collect(Id after, std::size_t most, std::uint32_t deliveries,
                              std::vector<Entry>& entries) {
  const bool has_deletions = at_.segment.may_have_deletions();
  const std::size_t had = entries.size();
  std::uint32_t left_out = 0;
  for (last_link_ = format::link_empty; entries.size() - had < most;) {
    const bool deleted = has_deletions && at_.segment.is_deleted(index());
    if (deleted && entries.size() != had) {
      last_link_ = format::first_link;  // Any record's offset will do.
      break;
    }
    const auto record = step();
    if (!record) break;
    last_link_ = format::link_empty;
    if (record->id <= after) {
      ++left_out;
    } else if (!deleted) {
      at_.segment.append_to(entries, *record, deliveries);
      if (has_deletions) continue;
      last_link_ = collect_run(at_, most - (entries.size() - had), deliveries, entries);
      if (!format::is_record(last_link_)) break;
    }
  }
  return left_out + static_cast<std::uint32_t>(entries.size() - had);
}

}  // namespace shmq::log
