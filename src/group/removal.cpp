#include "group/removal.hpp"

#include "group/acknowledger.hpp"
#include "group/pending_scan.hpp"
#include "group/progress.hpp"
#include "log/deletion.hpp"
#include "log/trim.hpp"
#include "log/wait_list.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::group {
namespace {

bool acknowledge_at(const View& group, const log::Segment& segment, std::uint32_t index) {
  if (!Ledger(group, segment, group.cursor()).acknowledge(index)) return false;
  after_ack(group, segment, index);
  return true;
}

enum class Need : std::uint8_t { none, pending, unread };

// The strongest need that any group has for this entry.
Need need_for(const log::Segment& segment, std::uint32_t index, Id id) {
  Need need = Need::none;
  any_group(segment.log(), [&](const View& group) {
    const Cursor cursor = group.cursor();
    if (segment.first() + index >= cursor.next && id > group.after(cursor.epoch)) {
      need = Need::unread;
    } else if (Ledger(group, segment, cursor).pending(index)) {
      need = Need::pending;
    }
    return need == Need::unread;
  });
  return need;
}

// Redis retains any ID that a group has yet to reach, entry or not.
Removal without_entry(Log& log, Id id, References references) {
  const auto is_behind = [id](const View& group) { return last_delivered(group) < id; };
  return references == References::respect && any_group(log, is_behind) ? Removal::retained
                                                                        : Removal::missing;
}

// Deletes entries, and afterwards frees the segments that this has emptied.
class Remover : boost::noncopyable {
 public:
  explicit Remover(Log& log) : pin_(log) {}
  ~Remover() {
    pin_.drop();
    if (!emptied_) return;
    log::announce_room(pin_.log());
    log::free_emptied(pin_.log());
  }

  log::Walker& walker() noexcept { return walker_; }

  // delete_last() and remove_last() act on the entry that the walker has just passed.
  bool delete_last() {
    const log::Segment& segment = walker_.segment();
    if (!log::delete_entry(segment, walker_.index() - 1)) return false;
    // SYNC(wake): a segment that is sealed later than this is announced by its sealer.
    const Log& log = pin_.log();
    emptied_ = emptied_ || (segment.ref().sequence < log::tail_ref(log).sequence &&
                            log::may_be_emptied({segment.ref(), &segment.slot()},
                                                log.header().head.load(seq_cst)));  // SYNC(head)
    return true;
  }

  Removal remove_last(Id id, References references) {
    const log::Segment& segment = walker_.segment();
    const std::uint32_t index = walker_.index() - 1;
    if (references == References::respect && need_for(segment, index, id) != Need::none) {
      return Removal::retained;
    }
    const bool removed = log::is_present(segment, index) && delete_last();
    if (removed) format::raise_id(pin_.log().header().max_deleted, id);
    if (references == References::remove) {
      for_each_group(pin_.log(), [&](const View& group) { acknowledge_at(group, segment, index); });
    }
    return removed ? Removal::removed : without_entry(pin_.log(), id, references);
  }

 private:
  log::Pin pin_;
  log::Walker walker_{pin_};
  bool emptied_ = false;
};

std::uint64_t trim_acknowledged(Log& log, const TrimOptions& options) {
  const Position head = log.header().head.load(seq_cst);  // SYNC(head)
  std::uint64_t excess = 0;
  if (options.max_length) {
    log::Pin pin(log);
    const std::uint64_t length = log::count_from(log::find_tail(pin), head);
    excess = length - std::min(length, *options.max_length);
  }
  Remover remover(log);
  log::Walker& walker = remover.walker();
  walker.seek(head);
  std::uint64_t removed = 0;
  bool at_head = true;
  // Entries that a rival trim takes first count as gone, or the two would overshoot.
  for (std::uint64_t gone = 0; removed < options.limit;) {
    const auto record = walker.next_undeleted();
    if (!record || (gone >= excess && record->id >= options.min_id.value_or(Id::min()))) break;
    const Need need = need_for(walker.segment(), walker.index() - 1, record->id);
    if (need == Need::unread) break;
    if (need == Need::pending) {
      at_head = false;
      continue;
    }
    ++gone;
    const bool ours = at_head ? log::raise_head(log, walker.position()) < walker.position()
                              : remover.delete_last();
    removed += ours ? 1 : 0;
  }
  return removed;
}

// Entries that were deleted before the trim stay pending, as in Redis.
void acknowledge_trimmed(const View& group, Id first, Position head) {
  log::Pin pin(group.log());
  PendingScan scan(group, pin, first);
  while (const auto found = scan.next()) {
    const log::Segment& segment = scan.ledger().segment();
    if (segment.first() + found->index >= head) break;
    if (!segment.is_deleted(found->index)) acknowledge_at(group, segment, found->index);
  }
}

std::optional<Id> first_id(Log& log) {
  log::Pin pin(log);
  log::Walker walker(pin);
  walker.seek(log.header().head.load(seq_cst));  // SYNC(head)
  const auto record = walker.next();
  return record ? std::optional(record->id) : std::nullopt;
}

}  // namespace

std::vector<Removal> remove_entries(Log& log, std::span<const Id> ids, References references) {
  std::vector<Removal> results;
  results.reserve(ids.size());
  Remover remover(log);
  for (const Id id : ids) {
    results.push_back(remover.walker().find(id) ? remover.remove_last(id, references)
                                                : without_entry(log, id, references));
  }
  return results;
}

std::vector<Removal> acknowledge_and_remove(const View& group, std::span<const Id> ids,
                                            References references, bool& removed_any) {
  std::vector<Removal> results;
  results.reserve(ids.size());
  Remover remover(group.log());
  log::Walker& walker = remover.walker();
  for (const Id id : ids) {
    if (!walker.find(id) || !acknowledge_at(group, walker.segment(), walker.index() - 1)) {
      results.push_back(Removal::missing);
    } else {
      const Removal result = remover.remove_last(id, references);
      removed_any = removed_any || result == Removal::removed;
      results.push_back(result == Removal::retained ? result : Removal::removed);
    }
  }
  return results;
}

std::uint64_t trim(Log& log, const TrimOptions& options) {
  if (options.references == References::respect) return trim_acknowledged(log, options);
  const auto first = options.references == References::remove ? first_id(log) : std::nullopt;
  const Position head = log::head_for(log, options);
  const std::uint64_t removed = log::trim(log, head);
  if (first) {
    for_each_group(log, [&](const View& group) { acknowledge_trimmed(group, *first, head); });
  }
  return removed;
}

}  // namespace shmq::group
