#include "log/walker.hpp"

#include <algorithm>

#include "log/deletion.hpp"
#include "log/delivery_table.hpp"

namespace shmq::log {

[[gnu::flatten, gnu::noinline]] format::Link collect_run(const Segment& source, Run& run,
                                                         std::vector<Entry>& entries) {
  const Segment segment = source;  // Locals, so that the loop runs in registers.
  std::uint32_t index = run.index;
  std::uint32_t offset = run.link;
  format::Link next = format::link_empty;
  for (std::size_t left = run.most; left != 0;) {
    next = segment.link_at(offset);  // SYNC(commit), SYNC(wake)
    if (!format::is_record(next)) break;
    const Record record = segment.record(next, index++);
    offset = record.link();
    next = format::link_empty;
    // Each link leads to the next miss. Only a reader that is behind looks ahead, since one that
    // is not would take lines from under the writer.
    if (index - run.index > 2) {
      __builtin_prefetch(segment.data() + offset + 768);
      __builtin_prefetch(segment.data() + offset + 768 + 64);
    }
    if (record.id.ms < run.after.ms ||
        (record.id.ms == run.after.ms && record.id.seq <= run.after.seq)) [[unlikely]]
      continue;
    segment.append_to(entries, record, run.deliveries);
    --left;
  }
  run.link = offset;
  run.index = index;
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
  segment_ = {};
  check_was_retired(log(), ref);
  return false;
}

void Walker::seek_index(std::uint32_t index) {
  link_ = index == 0 ? format::first_link : segment_.record_at(index - 1).link();
  position_ = segment_.first() + index;
}

void Walker::seek(Position position) {
  for (;;) {
    SegmentRef ref = tail_ref(log());
    // These reads only spare the scan: enter() finds out if they were another segment's.
    const format::Slot* const table = log().front().slots;
    if (position < table[ref.slot].first.load(relaxed)) {
      const bool here = is_somewhere() && segment_.ref().sequence < ref.sequence &&
                        position >= segment_.first() &&
                        position < Sealed{segment_.ref(), &segment_.slot()}.end();
      ref = here ? segment_.ref() : oldest_segment(log(), [position](const Sealed& sealed) {
        return sealed.end() > position;
      });
    }
    if (!enter(ref)) continue;
    const Position index = position - std::min(position, segment_.first());
    seek_index(static_cast<std::uint32_t>(std::min<Position>(index, UINT32_MAX)));
    return;
  }
}

void Walker::seek(Id id) {
  // The stream's end at one moment decides whether the ID lies ahead; the rest cannot change.
  if (seek_end() < id) return;
  if (id <= segment_.header().base) {
    const auto reaches = [id](const Sealed& sealed) {
      return sealed.count() != 0 && sealed.last_id() >= id;
    };
    while (!enter(oldest_segment(log(), reaches))) {
    }
  }
  seek_index(segment_.lower_bound(id));
}

Id Walker::seek_end() {
  for (;;) {
    if (!enter(tail_ref(log()))) continue;
    const End end = segment_.find_end();
    if (end.link == format::link_empty) {
      link_ = end.link_offset;
      position_ = segment_.first() + end.count;
      return end.id;
    }
    follow_seal(segment_, end.link);
  }
}

bool Walker::cross_seal() {
  if (format::is_record(last_link_)) return true;  // Only a deletion was in the way.
  const Sequence from = segment_.ref().sequence;
  // What has been read stays good; the next call reports the deletion.
  if (keeping_ && last_link_ == format::link_destroyed) return false;
  const SegmentRef next = follow_seal(segment_, last_link_);
  if (keeping_ && horizon_ == 0) horizon_ = tail_ref(log()).sequence;
  if (keeping_ && from >= horizon_) return false;

  const Position position = position_;
  if (enter(next)) {
    seek_index(0);
    if (log().is_durable() && tail_ref(log()) != next) read_ahead(segment_);
  } else {
    seek(position);
  }
  if (position_ < position || segment_.ref().sequence <= from) {
    log().fail_corrupt("its segments are out of order");
  }
  return true;
}

std::optional<Record> Walker::previous() {
  for (Sequence below = segment_.ref().sequence; !is_somewhere() || index() == 0;) {
    const auto before = segment_before(log(), below);
    if (!before) return std::nullopt;
    below = before->sequence;
    if (enter(*before)) seek_index(segment_.find_end().count);
  }
  const Record record = segment_.record_at(index() - 1);
  seek_index(index() - 1);
  return record;
}

std::optional<Record> Walker::next_undeleted() {
  for (;;) {
    const auto record = next();
    if (!record || !segment_.is_deleted(index() - 1)) return record;
    seek_index(skip_deleted(segment_, index()));
  }
}

std::optional<Record> Walker::previous_undeleted() {
  for (;;) {
    const auto record = previous();
    if (!record || !segment_.is_deleted(index())) return record;
    seek_index(skip_deleted_back(segment_, index()));
  }
}

std::optional<Record> Walker::find(Id id) {
  seek(id);
  const auto record = next();
  return record && record->id == id ? record : std::nullopt;
}

std::uint32_t Walker::collect_between_deletions(Id after, std::size_t most,
                                                std::uint32_t deliveries,
                                                std::vector<Entry>& entries) {
  std::uint32_t passed = 0;
  for (std::size_t taken = 0; taken < most;) {
    const bool deleted = segment_.is_deleted(index());
    if (deleted && taken != 0) {
      last_link_ = format::first_link;  // Any record's offset will do.
      return passed;
    }
    const auto record = step();
    if (!record) return passed;
    if (record->id <= after) {
      ++passed;
    } else if (!deleted) {
      segment_.append_to(entries, *record, deliveries);
      ++passed;
      ++taken;
    }
  }
  last_link_ = format::link_empty;
  return passed;
}

}  // namespace shmq::log
