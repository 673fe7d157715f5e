#include "log/recycler.hpp"

#include "format/sizing.hpp"
#include "log/cut.hpp"
#include "log/length.hpp"
#include "log/settings.hpp"
#include "log/sync.hpp"

namespace shmq::log {
namespace {

using format::Reason;
using format::slot_word;
using format::SlotState;

Position head(const Log& log) { return log.header().head.load(seq_cst); }  // SYNC(head)

bool may_retire_now(const Segment& segment, Position end, Reason reason) {
  const Log& log = segment.log();
  if (end == segment.first()) return true;
  return format::may_retire(
      reason, policy(log), count_in(segment, head(log), end) != 0,
      [&] { return log.retention().has_pending(segment); },
      [&] { return log.retention().is_consumed(segment); });
}

struct Verdict {
  SegmentRef ref;
  format::Pair word;  // The slot's word as it was before the segment was judged.
  Position gap_end;   // Where the gap that it leaves among the entries ends; zero for none.
  bool may_drop_pending = false;
};

// Empty if the segment must stay. For one that has gone already, the verdict's CAS will fail.
std::optional<Verdict> judge(Log& log, SegmentRef ref, Reason reason) {
  Pin pin(log);
  const auto segment = try_pin(pin, ref);
  const format::Pair word{slot_word(SlotState::live, ref.sequence),
                          log.front().slots[ref.slot].word.high.load(seq_cst)};  // SYNC(version)
  if (!segment) return Verdict{ref, word, 0};
  const Position end = segment->sealed_end();
  if (!may_retire_now(*segment, end, reason)) return std::nullopt;
  return Verdict{ref, word, end == segment->first() ? 0 : end,
                 log.retention().before_retiring(*segment)};
}

bool retire_unsynced(Log& log, const Verdict& verdict) {
  const PeerId keeper = keeper_of_segment(log, verdict.ref.sequence);
  // The commit. SYNC(pin): precedes the scan of the hazard slots. SYNC(version).
  return log.front().slots[verdict.ref.slot].word.replace(
      verdict.word, {slot_word(SlotState::idle, verdict.ref.sequence), keeper});
}

void retire(Log& log, const Verdict& verdict) {
  if (log.is_durable() && is_live(log, verdict.ref)) {
    log.header().trims.retired_end.raise(verdict.gap_end);  // SYNC(sync)
    sync_all(log);                                          // D1
  }
  if (!verdict.may_drop_pending) return static_cast<void>(retire_unsynced(log, verdict));
  Pin pin(log);
  const auto segment = try_pin(pin, verdict.ref);
  if (segment && retire_unsynced(log, verdict)) log.retention().after_dropping(*segment);
}

// True if this peer or another has changed the set of segments or the reasons for keeping them.
bool retire_one(const Tail& tail, SegmentRef oldest, Reason reason) {
  Log& log = tail.segment.log();
  std::optional<Verdict> verdict = judge(log, oldest, reason);
  if (!verdict) {
    for_each_sealed(log, tail.segment.ref().sequence, [&](const Sealed& sealed) {
      if (sealed.ref == oldest || (verdict && verdict->ref.sequence < sealed.ref.sequence)) return;
      if (is_marked_stranded(*sealed.slot)) return;  // Too many to judge: see stranded.hpp.
      if (const auto older = judge(log, sealed.ref, reason)) verdict = older;
    });
    if (!verdict) return false;
    // Consumers may have finished the oldest during the search; a gap would then be needless.
    if (const auto first = judge(log, oldest, reason)) {
      verdict = first;
    } else {
      log.header().holes_end.raise(verdict->gap_end);  // SYNC(hole): announced before it exists.
    }
  }
  retire(log, *verdict);
  return true;
}

Usage survey(const Tail& tail, bool tidy) {
  Log& log = tail.segment.log();
  const Position trimmed = head(log);
  Usage usage;
  const auto count = [&](Position first, Position end, std::uint32_t allocated) {
    usage.live_bytes += allocated;
    ++usage.segments;
    const bool partly_trimmed = first < trimmed && trimmed < end;
    usage.kept_bytes += partly_trimmed ? allocated * (end - trimmed) / (end - first) : allocated;
  };
  count(tail.segment.first(), tail.position() + 1, tail.segment.allocated());  // With the next add.
  for_each_sealed(log, tail.segment.ref().sequence, [&](const Sealed& sealed) {
    const Position first = sealed.first();
    const Position end = first + sealed.count();
    if (tidy && may_be_emptied(sealed, trimmed)) {
      if (const auto verdict = judge(log, sealed.ref, Reason::tidying)) retire(log, *verdict);
      if (!is_live(log, sealed.ref)) return;
    }
    count(first, end, sealed.allocated());
    if (is_marked_stranded(*sealed.slot)) usage.stranded_bytes += sealed.allocated();
    if (!usage.oldest || sealed.ref.sequence < usage.oldest->sequence) usage.oldest = sealed.ref;
  });
  return usage;
}

}  // namespace

Usage measure(const Tail& tail) { return survey(tail, false); }

Usage retire_trimmed(const Tail& tail) { return survey(tail, true); }

bool make_room(const Tail& tail, std::uint32_t bytes, Usage& usage) {
  const Log& log = tail.segment.log();
  while (tail_ref(log) == tail.segment.ref()) {
    const auto fits = [&](auto limit) { return format::has_room_within(limit, usage, bytes); };
    if (!usage.oldest || fits(capacity(log))) return true;
    bool changed = retire_one(tail, *usage.oldest, Reason::capacity);
    if (!changed && fits(capacity(log) + format::stranded_allowance(capacity(log), usage)))
      return true;
    changed = changed || review_all_stranded(tail);
    const std::uint64_t before = usage.live_bytes;
    usage = measure(tail);  // Another writer may have retired what we were looking for.
    if (!changed && usage.live_bytes >= before) return false;
  }
  return false;
}

bool retire_unwanted(const Tail& tail) {
  const Usage usage = measure(tail);
  return usage.oldest && retire_one(tail, *usage.oldest, Reason::no_space);
}

bool retire_for_space(const Tail& tail) {
  tell_saver_of_shortage(tail.segment.log().peer());
  return retire_unwanted(tail) || (review_all_stranded(tail) && retire_unwanted(tail));
}

bool drop_oldest_for_space(const Tail& tail) {
  const Log& log = tail.segment.log();
  if (policy(log) != Policy::drop_oldest || !format::is_key(log.kind())) return false;
  const Usage usage = measure(tail);
  return usage.oldest && retire_one(tail, *usage.oldest, Reason::capacity);
}

bool retire_emptied(const Tail& tail) {
  Log& log = tail.segment.log();
  bool all_empty = true;
  for_each_sealed(log, tail.segment.ref().sequence, [&](const Sealed& sealed) {
    const auto verdict = judge(log, sealed.ref, Reason::emptied);
    if (verdict) retire(log, *verdict);
    all_empty = all_empty && verdict;
  });
  return all_empty;
}

void retire_all(Log& log) {
  for_each_sealed(log, tail_ref(log).sequence, [&](const Sealed& sealed) {
    const format::Pair word{slot_word(SlotState::live, sealed.ref.sequence),
                            sealed.slot->word.high.load(seq_cst)};  // SYNC(version)
    retire_unsynced(log, {sealed.ref, word, 0});
  });
}

std::string explain_full(Log& log) {
  std::string text =
      log.title() + " is full at its capacity of " + std::to_string(capacity(log)) + " bytes: ";
  if (policy(log) == Policy::keep_all) {
    return text + "its policy is keep_all; trim it, or raise its capacity";
  }
  Pin pin(log);
  for (;;) {
    const SegmentRef oldest = oldest_segment(log, [](const Sealed&) { return true; });
    if (const auto segment = try_pin(pin, oldest)) {
      return text + log.retention().explain(*segment) +
             ", let the add block, trim the stream, raise its capacity, or choose the policy "
             "drop_oldest";
    }
  }
}

}  // namespace shmq::log
