#include "log/segment.hpp"

namespace shmq::log {

End Segment::follow_links(End end) const {
  std::uint32_t last = 0;
  while (format::is_record(end.link)) {
    const Record next = record(end.link, end.count);
    last = next.offset;
    index_entry(end.count).store(last, relaxed);  // Published by the store below.
    end = {end.count + 1, next.link(), link_at(next.link()), next.id};
  }
  if (last != 0) {
    header().indexed.store(format::Progress{end.count, last}.encode(), release);  // SYNC(index)
  }
  if (end.link != format::link_empty && end.link != format::link_destroyed &&
      !format::is_sealed(end.link)) {
    log_->fail_corrupt("a link has an impossible value");
  }
  return end;
}

Record Segment::indexed_record(std::uint32_t index) const {
  if (index >= format::record_count_bound(allocated_)) log_->fail_corrupt("an index is too long");
  return record(index_entry(index).load(relaxed), index);  // The caller has done SYNC(index).
}

Record Segment::record_at(std::uint32_t index) const {
  const auto indexed = format::Progress::decode(header().indexed.load(acquire));  // SYNC(index)
  if (index >= indexed.count && index >= find_end().count) {
    log_->fail_corrupt("a position lies past the stream's end");
  }
  return indexed_record(index);
}

std::uint32_t Segment::lower_bound(Id id) const {
  const End end = find_end();
  if (end.id < id) return end.count;

  std::uint32_t low = 0;
  std::uint32_t high = end.count;
  std::uint32_t probe = high / 2;
  bool may_guess = true;
  while (low < high) {
    const Id found = indexed_record(probe).id;
    if (found == id) return probe;
    if (found < id) {
      low = probe + 1;
    } else {
      high = probe;
    }
    // Automatic IDs count up by one within a millisecond, which saves the remaining cache misses.
    const std::uint64_t guess = probe + (id.seq - found.seq);
    if (may_guess && found.ms == id.ms && guess >= low && guess < high) {
      probe = static_cast<std::uint32_t>(guess);
      may_guess = false;
    } else {
      probe = low + (high - low) / 2;
    }
  }
  return low;
}

}  // namespace shmq::log
