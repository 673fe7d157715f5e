#include "reading/reading.hpp"

#include <algorithm>
#include <utility>

namespace shmq::reading {
namespace {

void seek_after(log::Walker& walker, Id id) {
  if (const auto next = id.next()) {
    walker.seek(*next);
  } else {
    walker.seek_end();
  }
}

// For a walker that has just sought the entry after `id`: the lowest position that this entry can
// have had. That is below the walker's only if the entry was in a segment that has been retired.
Position lowest_position_after(const log::Walker& walker, Id id) {
  const log::Segment& segment = walker.segment();
  if (id >= segment.header().base) return walker.position();
  Position gap_start = 0;
  for_each_sealed(walker.log(), segment.ref().sequence, [&](const log::Sealed& sealed) {
    if (sealed.end() <= walker.position()) gap_start = std::max(gap_start, sealed.end());
  });
  return gap_start;
}

}  // namespace

Bookmark resolve(Log& log, Start start) {
  log::Pin pin(log);
  log::Walker walker(pin);
  if (start.kind == Start::Kind::after) {
    seek_after(walker, start.id);
    const Position wanted = counts_gone(start) ? lowest_position_after(walker, start.id) : 0;
    walker.skip_trimmed();
    return {walker.place(), start.id, counts_gone(start) ? walker.position() - wanted : 0};
  }
  const Position head = log.header().head.load(seq_cst);  // SYNC(head)
  const Id last = walker.seek_end();
  const Bookmark end{walker.place(), last};
  if (start.kind == Start::Kind::now) return end;
  const auto newest = walker.previous_undeleted();
  if (!newest || walker.position() < head) return end;
  return {walker.place(), newest->id.previous().value_or(Id::min())};
}

std::uint64_t walk_on(log::Pin& pin, Bookmark& bookmark, std::size_t count,
                      std::vector<Entry>& entries) {
  const std::size_t had = entries.size();
  log::Walker walker(pin);
  if (had != 0) walker.keep_pins();
  std::uint64_t passed = 0;
  bool wants_all = false;
  try {
    walker.resume(bookmark.place);
    walker.skip_trimmed();
    do {
      const std::size_t before = entries.size();
      passed += walker.collect(bookmark.after, count - before, 0, entries);
      wants_all = entries.size() != before;
      if (!entries.empty()) walker.keep_pins();
    } while (entries.size() < count && walker.cross());
    wants_all = wants_all || walker.is_past(entries.empty() ? bookmark.after : entries.back().id());
  } catch (...) {
    // The bookmark has passed the first entries, so they must reach the caller. The next read meets
    // the error again.
    if (had == 0) throw;
    entries.resize(had);
    return 0;
  }
  const std::uint64_t missed = walker.position() - bookmark.place.position - passed;
  walker.save(bookmark.place);
  bookmark.wants_all = wants_all;
  if (!entries.empty()) bookmark.after = entries.back().id();
  return missed + std::exchange(bookmark.gone, 0);
}

std::uint64_t skip_to_newest(Log& log, Bookmark& bookmark) {
  const Bookmark newest = resolve(log, Start::newest());
  if (newest.place.position < bookmark.place.position) return 0;
  Position from = bookmark.place.position - bookmark.gone;
  if (from == newest.place.position) return 0;
  // The reader was never to see the entries up to `after`, which may lie ahead of its place.
  const Bookmark wanted = resolve(log, Start::after(bookmark.after));
  from = std::max(from, wanted.place.position - wanted.gone);
  bookmark = {newest.place, std::max(newest.after, bookmark.after)};
  return newest.place.position - std::min(from, newest.place.position);
}

bool has_unread(Log& log, Bookmark& bookmark) {
  if (bookmark.gone != 0) return true;
  log::Pin pin(log);
  if (bookmark.wants_all && can_resume(pin, bookmark.place)) {
    if (const auto follows = bookmark.place.has_record()) return *follows;
  }
  bookmark.wants_all = false;
  log::Walker walker(pin);
  walker.resume(bookmark.place);
  walker.skip_trimmed();
  while (walker.position() == bookmark.place.position) {
    bookmark.place = walker.place();
    if (const auto record = walker.step()) {
      if (record->id > bookmark.after) return true;
      bookmark.place = walker.place();
    } else if (!walker.cross()) {
      return false;
    }
  }
  return true;
}

void read_range(log::Pin& pin, const Range& range, std::vector<Entry>& entries) {
  log::Walker walker(pin);
  walker.seek(range.first);
  walker.skip_trimmed();
  while (entries.size() < range.count) {
    const auto record = walker.next_undeleted();
    if (!record || record->id > range.last) break;
    if (record->id < range.first) continue;  // Added since the seek.
    walker.keep_pins();
    walker.segment().append_to(entries, *record);
  }
}

void read_reverse_range(log::Pin& pin, const Range& range, std::vector<Entry>& entries) {
  log::Walker walker(pin);
  const Position head = pin.log().header().head.load(seq_cst);  // SYNC(head)
  seek_after(walker, range.last);
  while (entries.size() < range.count) {
    const auto record = walker.previous_undeleted();
    if (!record || walker.position() < head || record->id < range.first) break;
    walker.keep_pins();
    walker.segment().append_to(entries, *record);
  }
}

}  // namespace shmq::reading
