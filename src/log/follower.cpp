#include "log/follower.hpp"

#include "log/wait.hpp"

namespace shmq::log {
namespace {

void seek_after(Walker& walker, Id id) {
  if (const auto next = id.next()) {
    walker.seek(*next);
  } else {
    walker.seek_end();
  }
}

}  // namespace

Bookmark resolve(Log& log, Start start) {
  Pin pin(log);
  Walker walker(pin);
  if (start.kind == Start::Kind::after) {
    seek_after(walker, start.id);
    walker.skip_trimmed();
    return {walker.place(), start.id};
  }
  const Position head = log.header().head.load(seq_cst);  // SYNC(head)
  const Id last = walker.seek_end();
  const Bookmark end{walker.place(), last};
  if (start.kind == Start::Kind::now) return end;
  const auto newest = walker.previous_undeleted();
  if (!newest || walker.position() < head) return end;
  return {walker.place(), newest->id.previous().value_or(Id::min())};
}

std::uint64_t read_on(Walker& walker, Bookmark& bookmark, std::size_t count, bool lingers,
                      std::vector<Entry>& entries) {
  walker.resume(bookmark.place);
  walker.skip_trimmed();
  // Here, so that the work above is done before the entry comes.
  if (lingers) linger(walker.next_link());
  std::uint64_t passed = 0;
  do {
    passed += walker.collect(bookmark.after, count - entries.size(), 0, entries);
    if (!entries.empty()) walker.keep_pins();
  } while (entries.size() < count && walker.cross());
  const std::uint64_t missed = walker.position() - bookmark.place.position - passed;
  walker.save(bookmark.place);
  if (!entries.empty()) bookmark.after = entries.back().id();
  return missed;
}

bool has_news(Log& log, Bookmark& bookmark) {
  Pin pin(log);
  Walker walker(pin);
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

void read_range(Pin& pin, const Range& range, std::vector<Entry>& entries) {
  Walker walker(pin);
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

void read_reverse_range(Pin& pin, const Range& range, std::vector<Entry>& entries) {
  Walker walker(pin);
  const Position head = pin.log().header().head.load(seq_cst);  // SYNC(head)
  seek_after(walker, range.last);
  while (entries.size() < range.count) {
    const auto record = walker.previous_undeleted();
    if (!record || walker.position() < head || record->id < range.first) break;
    walker.keep_pins();
    walker.segment().append_to(entries, *record);
  }
}

}  // namespace shmq::log
