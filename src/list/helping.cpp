#include "list/helping.hpp"

#include "list/drained.hpp"
#include "list/link.hpp"
#include "list/removal.hpp"
#include "log/walker.hpp"

namespace shmq::list {
namespace {

// Whether the state changes during a short spin. An owner that is running needs a few nanoseconds
// more, and helping would take far longer.
bool moves_on_soon(const Log& log, State state) {
  for (int look = 0; look < 4; ++look) {
    for (int beat = 0; beat < 4 << look; ++beat) os::relax();
    if (!is_still(log, state)) return true;
  }
  return false;
}

// Derives the state and the push watermarks from the records and element states. No removal can
// commit before the state is known, so peers that race here get the same result.
void recount(Log& log, State unknown) {
  const Position limit = log::tail_position(log);
  std::uint64_t removed = limit;
  log::Pin pin(log);
  log::Walker walker(pin);
  States states;
  walker.seek(Position{0});
  while (const auto record = walker.next()) {
    const Element element = states.element(walker.segment(), walker.index() - 1, *record);
    if (element.position >= limit) break;
    const std::uint64_t taken = element.state->taken.load(acquire);  // SYNC(removal)
    if (taken == 0) {
      header_of(log).push_watermark[index_of(element.side)].raise(walker.segment().ref().sequence);
      --removed;
    } else if (is_still(log, unknown)) {
      element.state->taken.replace(taken, 1, release);  // It may be above the new count.
    }
  }
  header_of(log).state.replace(unknown.word, {closed_at(0), removed});  // SYNC(removal)
}

}  // namespace

void advance(Log& log, State state) {
  if (state.phase() == ListPhase::unknown) return recount(log, state);
  if (moves_on_soon(log, state)) return;

  const std::uint64_t hazard = format::ListHazard::get(state.word.low);
  if (hazard >= log.limit(log.header().hazard_limit, limits::pins_per_stream) ||
      state.phase() > ListPhase::link) {
    log.fail_corrupt("its state is impossible");
  }
  Intent intent;
  for (std::size_t word = 0; word < intent.size(); ++word) {
    intent[word] = log.front().hazards[hazard].intent[word].load(acquire);  // SYNC(removal)
  }
  if (!is_still(log, state)) return;  // The hazard slot may hold a later intent.
  if (state.phase() == ListPhase::link) {
    finish_link(log, state, intent);
  } else {
    finish_removal(log, state, intent);
  }
  tidy(log);
}

Counts read_counts(Log& log) {
  for (;;) {
    const State state = help_finish(log);
    const Position limit = log::tail_position(log);
    if (limit < state.removed()) log.fail_corrupt("more has left it than was pushed");
    // No removal can be under way on an empty list.
    if (limit == state.removed() || limit == format::ListHorizon::get(state.word.low))
      return {state, limit};
    const State seen{{closed_at(limit), state.removed()}};
    if (header_of(log).state.replace(state.word, seen.word)) return {seen, limit};  // SYNC(removal)
  }
}

void adopt(Log& log) {
  // SYNC(group): from here on, writers preallocate the element states.
  log.header().groups[format::list_table].state.raise(format::group_is_live);
  help_finish(log);
}

}  // namespace shmq::list
