#include "list/removal.hpp"

namespace shmq::list {
namespace {

bool precedes(const Element& element, Rank rank, Side from) noexcept {
  return from == Side::left ? element.rank() < rank : element.rank() > rank;
}

// Takes the elements that lie between one end and the rank `bound`. Returns whether to tidy.
bool take_beyond(Log& log, State open, Side from, Position limit, Rank bound) {
  if (bound == (from == Side::left ? INT64_MIN : INT64_MAX)) return false;
  log::Pin pin(log);
  ScanCache cache;
  Scan scan(pin, cache, from, limit);
  Touched touched;
  while (const auto element = scan.next()) {
    if (!precedes(*element, bound, from)) break;
    take(*element->state, open.removed());
    touched.add(scan.segment());
  }
  return touched.offer_drained();
}

bool finish_keep(Log& log, State open, const Intent& intent) {
  const bool left = take_beyond(log, open, Side::left, intent[2], static_cast<Rank>(intent[0]));
  const bool right = take_beyond(log, open, Side::right, intent[2], static_cast<Rank>(intent[1]));
  close_removal(log, open);
  return left || right;
}

// The furthest match is taken last, so that helpers can compare with it while any other is left.
void finish_remove_matching(Log& log, State open, const Intent& intent) {
  log::Pin last_pin(log);
  if (const auto last = element_at(last_pin, intent[1]); last && !last->is_taken()) {
    const Side from = intent[0] == 0 ? Side::left : Side::right;
    log::Pin pin(log);
    ScanCache cache;
    Scan scan(pin, cache, from, intent[2]);
    while (const auto element = scan.next()) {
      if (!precedes(*element, last->rank(), from)) break;
      if (element->bytes == last->bytes) take(*element->state, open.removed());
    }
    take(*last->state, open.removed());
  }
  close_removal(log, open);
}

// The rank of the element with this index from one side. Empty if the list has changed.
std::optional<Rank> rank_at(Log& log, Side from, std::uint64_t index, Position limit) {
  log::Pin pin(log);
  ScanCache cache;
  Scan scan(pin, cache, from, limit);
  auto element = scan.next();
  for (; element && index != 0; --index) element = scan.next();
  return element ? std::optional(element->rank()) : std::nullopt;
}

// A trim commits by counts and finds its bounds afterwards, while no other removal can commit. The
// other way round, busy poppers would keep a long one from ever committing.
bool finish_trim(Log& log, State open, const Intent& intent) {
  const Position limit = intent[2];
  const auto lowest = intent[0] == 0 ? INT64_MIN : rank_at(log, Side::left, intent[0], limit);
  const auto highest = intent[1] == 0 ? INT64_MAX : rank_at(log, Side::right, intent[1], limit);
  if (!lowest || !highest) {
    if (header_of(log).state.load() != open.word) return true;
    log.fail_corrupt("it has fewer elements than it counts");
  }
  log::Pin first(log);
  log::Pin second(log);
  log::pin_tail(first);
  const bool hazard_is_named =
      &first.hazard() == &log.front().hazards[format::ListHazard::get(open.word.low)];
  if (hazard_is_named) log::pin_tail(second);
  const Intent keep = keep_intent(*lowest, *highest, limit);
  const Proposal bounds{ListPhase::keep, keep, open.removed(), false};
  const auto next = propose(hazard_is_named ? second : first, open, bounds);
  return !next || finish_keep(log, *next, keep);
}

}  // namespace

bool finish_removal(Log& log, State open, const Intent& intent) {
  if (intent[2] > log::tail_position(log)) log.fail_corrupt("a removal reaches past its end");
  if (open.phase() == ListPhase::keep) return finish_keep(log, open, intent);
  if (open.phase() == ListPhase::trim) return finish_trim(log, open, intent);
  finish_remove_matching(log, open, intent);
  return true;
}

}  // namespace shmq::list
