#include "list/link.hpp"

#include "catalog/rename.hpp"
#include "durability/sync_policy.hpp"
#include "format/name.hpp"
#include "list/scan.hpp"
#include "log/sync.hpp"
#include "os/failure.hpp"

namespace shmq::list {
namespace {

using format::MoveIntent;

// The commit. SYNC(commit): the records precede the open state, or are the caller's. SYNC(wake).
bool lands(format::Shared<format::Link>& link, format::Link record) noexcept {
  format::Link found = format::link_empty;
  return link.compare_exchange(found, record, seq_cst) || found == record;
}

bool has_landed(Log& target, const Intent& intent) {
  const auto ref = SegmentRef::decode(intent[0]);
  const auto link = static_cast<std::uint32_t>(intent[1] >> 32);
  const auto record = static_cast<format::Link>(intent[1]);
  if (ref.sequence == 0 || ref.slot >= log::slots(target).size())
    target.fail_corrupt("a move names an impossible segment");
  log::Pin pin(target);
  const auto segment = log::try_pin(pin, ref);
  if (!segment) return false;
  if (!format::is_record(link) || link < format::first_link || link >= segment->allocated() ||
      !format::is_record(record)) {
    target.fail_corrupt("a move names an impossible link");
  }
  if (!lands(segment->link(link), record)) return false;
  log::announce_entries(target);
  return true;
}

// Syncs the target, for D7. False if its disk has failed. The move must still end, or nobody could
// even read the source. So the source is marked as failed too, which keeps its copy from recycling.
bool secure_arrival(Log& source, Log& target) {
  const bool has_failed = os::throws(Errc::sync_failed, [&] {
    // If the target was deleted and not renamed, its deleter has finished the move.
    if (os::throws(Errc::stream_deleted, [&] { durability::sync_entries(target); }))
      durability::sync_renamed(target);
  });
  if (has_failed) source.header().durability.whole.clock.failed.store(1, seq_cst);  // SYNC(sync)
  return !has_failed;
}

void close_move(Log& log, State open, format::ElementState* state, Log& target) {
  log::mark_cut(log);  // The move may have landed after a cut that it did not see.
  if (state != nullptr) {
    const bool is_safe = !target.is_durable() || secure_arrival(log, target);
    take(*state, (open.removed() + 1) | (is_safe ? 0 : format::taken_until_reboot));
  }
  if (open.empties()) drop_deadline(log, open);
  header_of(log).state.replace(open.word, {closed_at(0), open.removed() + 1});  // SYNC(removal)
}

}  // namespace

// SYNC(move): a move intent is complete before its state opens, and is rewritten only after that
// state has closed. A peer that reads it at another time merely helps some list needlessly.
std::span<MoveIntent> move_intents(Log& log) {
  const std::uint32_t limit = header_of(log).move_limit.load(seq_cst);  // SYNC(limit)
  if (limit == 0) return {};
  const std::uint64_t offset = header_of(log).move_intents.load(seq_cst);
  if (limit > format::max_moves || offset % page_bytes != 0)
    log.fail_corrupt(format::impossible_table_size);
  return {reinterpret_cast<MoveIntent*>(log.at(offset, limit * sizeof(MoveIntent))), limit};
}

catalog::OpenLog open_other(const Log& log, const MoveIntent& move_intent) {
  const std::uint64_t file = move_intent.file.load(acquire);  // SYNC(move): all three loads.
  const std::uint64_t size = move_intent.name_size.load(acquire);
  if (size > limits::stream_name_bytes) log.fail_corrupt("a name is too long");
  if (file == 0) return nullptr;
  const std::string name = format::load_name(move_intent.name, size);
  auto other = catalog::open_log(log.peer(), lists_like(log), name);
  if (other && other->header().identity.file == file) return other;
  return catalog::open_renamed(log.peer(), lists_like(log), file);
}

bool link_if(log::Pin& pin, State seen, Staged& staged, const log::End& end,
             const std::optional<Departure>& departure) {
  Log& log = pin.log();
  writing::UncommittedAppend& uncommitted = staged.uncommitted;
  const log::Segment& segment = uncommitted.segment();
  const writing::ReservedRange range = uncommitted.range();
  const writing::Outcome first = writing::choose_id(end.id, range.count, {}, 0);
  if (!first.ok() || end.count + range.count > format::record_count_bound(segment.allocated())) {
    segment.log().fail_corrupt("a segment is overfull");
  }
  writing::assign_id(segment, range, end.count, first.id);
  if (log.is_durable())
    writing::write_checksum(segment, range.offset, staged.digest, segment.first() + end.count);
  const Intent intent{segment.ref().encode(), std::uint64_t{end.link_offset} << 32 | range.offset,
                      departure ? departure->element.position + 1 : 0,
                      departure ? departure->move_intent : 0U};
  if (departure) log::mark_cut(segment.log());
  const auto open = propose(
      pin, seen, {ListPhase::link, intent, seen.removed(), departure && departure->empties});
  if (!open) return false;

  // Nothing throws before the link is decided, so the reserved range is not given back too early.
  if (!lands(segment.link(end.link_offset), range.offset)) {
    header_of(log).state.replace_low(open->word.low, seen.word.low);  // SYNC(removal)
    return false;
  }
  uncommitted.hand_over();
  if (departure) {
    close_move(log, *open, departure->element.state, segment.log());
  } else {
    const Position horizon = segment.first() + end.count + range.count;
    header_of(log).state.replace_low(open->word.low, closed_at(horizon));  // SYNC(removal)
  }
  log::announce_entries(segment.log());
  segment.extend_index(end.count, range.offset, range.count);
  return true;
}

void finish_link(Log& log, State open, const Intent& intent) {
  catalog::OpenLog other;
  if (intent[3] != 0) {
    const std::span<MoveIntent> table = move_intents(log);
    if (intent[3] > table.size()) log.fail_corrupt("a move names an impossible intent");
    other = open_other(log, table[intent[3] - 1]);
    if (header_of(log).state.load() != open.word) return;  // The intent may be another move's.
  }
  Log* const target = intent[3] == 0 ? &log : other.get();
  bool landed = false;
  try {
    landed = target != nullptr && has_landed(*target, intent);
  } catch (const Error& error) {
    if (error.code() != Errc::stream_deleted || target == &log) throw;
    return;  // It is the target that has gone. The state stays open, so the caller looks again.
  }
  if (landed && intent[2] != 0) {
    log::Pin pin(log);
    const auto element = element_at(pin, intent[2] - 1);
    close_move(log, open, element ? element->state : nullptr, *target);
  } else {
    header_of(log).state.replace_low(open.word.low, closed_at(log::tail_position(log)));
  }
}

}  // namespace shmq::list
