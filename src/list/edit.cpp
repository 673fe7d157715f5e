#include "list/edit.hpp"

#include <algorithm>
#include <deque>

#include "list/queue.hpp"
#include "list/read.hpp"
#include "list/upkeep.hpp"
#include "log/renaming.hpp"
#include "peers/background.hpp"

namespace shmq::list {
namespace {

// For a handle whose life has ended. Opening its old name finishes the rename.
void settle_renamed(const Log& log) {
  static_cast<void>(log::open_log(log.peer(), lists_alone, log.name()));
  const auto next = log::open_renamed(log.peer(), lists_alone, log.header().identity.file);
  if (next) settle(*next);
}

// The segments that a removal takes from. Tidying looks at every segment, so a removal does that
// only if it has left one of its own without elements.
class Touched {
 public:
  void add(const log::Segment& segment) {
    if (segments_.empty() || segments_.back().ref() != segment.ref()) segments_.push_back(segment);
  }
  // Call it once the cells are taken, while the segments are pinned. Returns whether to tidy.
  [[nodiscard]] bool offer_drained() const {
    return std::ranges::count_if(segments_, offer_if_drained) != 0;
  }

 private:
  std::vector<log::Segment> segments_;
};

// Takes the elements from one side for as long as they are `wanted`. Returns whether to tidy.
template <class Wanted>
bool take_while(Log& log, State open, Side from, Position limit, Wanted wanted) {
  log::Pin pin(log);
  Trail trail;
  Scan scan(pin, trail, from, limit);
  Touched touched;
  for (auto element = scan.next(); element && wanted(*element); element = scan.next()) {
    take(*element->cell, open.removed());
    touched.add(scan.segment());
  }
  return touched.offer_drained();
}

bool finish_keep(Log& log, State open, const Intent& intent) {
  const auto lowest = static_cast<Rank>(intent[0]);
  const auto highest = static_cast<Rank>(intent[1]);
  const bool drained_on_left = lowest != INT64_MIN && take_while(log, open, Side::left, intent[2],
                                                                 [lowest](const Element& element) {
                                                                   return element.rank() < lowest;
                                                                 });
  const bool drained_on_right =
      highest != INT64_MAX &&
      take_while(log, open, Side::right, intent[2],
                 [highest](const Element& element) { return element.rank() > highest; });
  close_removal(log, open);
  return drained_on_left || drained_on_right;
}

// The last of the equals is taken last, so it stays there to compare with while any is left.
void finish_weed(Log& log, State open, const Intent& intent) {
  log::Pin model_pin(log);
  if (const auto model = element_at(model_pin, intent[1]); model && !model->is_taken()) {
    const Side from = intent[0] == 0 ? Side::left : Side::right;
    log::Pin pin(log);
    Trail trail;
    Scan scan(pin, trail, from, intent[2]);
    while (const auto element = scan.next()) {
      const Rank rank = element->rank();
      if (from == Side::left ? rank >= model->rank() : rank <= model->rank()) break;
      if (element->bytes == model->bytes) take(*element->cell, open.removed());
    }
    take(*model->cell, open.removed());
  }
  close_removal(log, open);
}

// The rank of the element with this index from one side. Empty if the list has changed.
std::optional<Rank> rank_at(Log& log, Side from, std::uint64_t index, Position limit) {
  log::Pin pin(log);
  Trail trail;
  Scan scan(pin, trail, from, limit);
  auto element = scan.next();
  for (; element && index != 0; --index) element = scan.next();
  return element ? std::optional(element->rank()) : std::nullopt;
}

// A trim commits by numbers and finds its bounds afterwards, while no other removal can commit.
// The other way round, busy poppers would keep a long one from ever committing.
bool finish_cut(Log& log, State open, const Intent& intent) {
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
  const bool seat_is_named =
      &first.seat() == &log.front().seats[format::ListSeat::get(open.word.low)];
  if (seat_is_named) log::pin_tail(second);
  const Intent keep = keep_intent(*lowest, *highest, limit);
  const Proposal bounds{ListPhase::keep, keep, open.removed(), false};
  const auto next = propose(seat_is_named ? second : first, open, bounds);
  return !next || finish_keep(log, *next, keep);
}

// Empty if another removal came first. The pin covers `chosen`.
std::optional<Removal> weed(log::Pin& pin, const Census& census, Side from,
                            const std::vector<Element>& chosen) {
  Log& log = pin.log();
  if (chosen.empty())
    return still_holds(log, census.state) ? std::optional(Removal{}) : std::nullopt;
  const std::uint64_t removed = census.state.removed() + chosen.size();
  const Intent intent{index_of(from), chosen.back().position, census.limit, 0};
  const auto open =
      propose(pin, census.state, {ListPhase::weed, intent, removed, removed == census.limit});
  if (!open) return std::nullopt;
  for (const Element& element : chosen) take(*element.cell, removed);
  close_removal(log, *open);
  return Removal{chosen.size(), open->empties()};
}

std::optional<Removal> remove_by_scan(Log& log, Trail& trail, std::string_view bytes,
                                      std::size_t count, Side from) {
  const Census census = take_census(log);
  log::Pin pin(log);
  Scan scan(pin, trail, from, census.limit);
  std::vector<Element> chosen;
  Touched touched;
  while (chosen.size() < count) {
    const auto element = scan.next();
    if (!element) break;
    if (element->bytes != bytes) continue;
    chosen.push_back(*element);
    touched.add(scan.segment());
  }
  const std::optional<Removal> removal = weed(pin, census, from, chosen);
  if (removal) {
    peers::after_commit(log.peer(), [&] {
      if (!touched.offer_drained()) return;
      pin.drop();
      tidy(log);
    });
  }
  return removal;
}

Removal remove_under_contention(Log& log, std::string_view bytes, std::size_t count, Side from) {
  log::Pin pin(log);
  Candidates matches(pin, from, all, bytes);
  for (;;) {
    const Census census = take_census(log);
    matches.extend_to(census.limit);
    std::deque<Element>& found = matches.found;
    while (!found.empty() && found.front().is_taken()) found.pop_front();
    while (!found.empty() && found.back().is_taken()) found.pop_back();
    std::vector<Element> chosen;
    for (auto match = found.begin(); match != found.end() && chosen.size() < count; ++match) {
      if (!match->is_taken()) chosen.push_back(*match);
    }
    if (const auto removal = weed(pin, census, from, chosen)) return *removal;
  }
}

}  // namespace

Removal pop(log::Pin& pin, Popper& popper, Side side, std::size_t count,
            std::vector<Entry>& entries) {
  Log& log = pin.log();
  if (count == 1) {
    entries.clear();
    if (const Removal one = pop_next_in_queue(pin, popper, side, entries); one.count != 0)
      return one;
  }
  for (;;) {
    entries.clear();
    popper.cells.clear();
    const State state = settle(log);
    Scan scan(pin, popper.trail, side);
    Rank last = 0;
    format::Sequence only_segment = 0;
    while (entries.size() < count) {
      const auto element = scan.next();
      if (!element) break;
      const format::Sequence segment = scan.segment().ref().sequence;
      only_segment = entries.empty() || segment == only_segment ? segment : 0;
      entries.emplace_back() = element->entry();
      popper.cells.push_back(element->cell);
      last = element->rank();
      if (element->side != side) look_ahead(*element, popper.run + entries.size());
    }
    if (entries.empty()) {
      if (!scan.is_current() || !still_holds(log, state)) continue;
      scan.check_all_are_counted(state.removed());
      scan.leave_behind();
      return {};
    }

    const std::uint64_t removed = state.removed() + entries.size();
    const bool empties = scan.has_drained(removed);
    if (!scan.is_current()) continue;
    const Intent intent = pop_intent(side, last, scan.limit());
    const auto open = propose(pin, state, {ListPhase::keep, intent, removed, empties});
    if (!open) continue;
    for (format::ListCell* cell : popper.cells) take(*cell, removed);
    close_removal(log, *open);
    scan.leave_behind();
    if (scan.segment().ref().sequence != only_segment) [[unlikely]] {
      tidy(log);
    } else if (!scan.is_before_an_element()) {
      tidy_if_drained(scan.segment());
    }
    return {entries.size(), empties};
  }
}

Removal trim(Log& log, std::int64_t first, std::int64_t last) {
  for (;;) {
    const Census census = take_census(log);
    const Slice kept = slice(census.length(), first, last);
    const bool exists = census.length() != 0;  // Redis reports even a trim that takes nothing.
    const Removal removal{census.length() - kept.count, exists && kept.count == 0, exists};
    if (removal.count == 0) return removal;

    const std::uint64_t removed = census.state.removed() + removal.count;
    const Proposal proposal =
        removal.emptied
            ? Proposal{ListPhase::keep, keep_intent(INT64_MAX, INT64_MAX, census.limit), removed,
                       true}
            : Proposal{ListPhase::cut, {kept.before, kept.after, census.limit, 0}, removed, false};
    log::Pin pin(log);
    log::pin_tail(pin);
    if (const auto open = propose(pin, census.state, proposal)) {
      bool tidies = true;
      peers::after_commit(log.peer(), [&] {
        tidies = finish_removal(log, *open, proposal.intent);
        settle(log);  // A helper may have taken the cut over, and a sync must find all its cells.
      });
      pin.drop();
      if (log.is_durable() && log.is_renamed())
        peers::after_commit(log.peer(), [&] { settle_renamed(log); });
      if (tidies) tidy(log);
      return removal;
    }
  }
}

Removal remove(Log& log, Trail& trail, std::string_view bytes, std::size_t count, Side from) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (const auto removal = remove_by_scan(log, trail, bytes, count, from)) return *removal;
  }
  const Removal removal = remove_under_contention(log, bytes, count, from);
  if (removal.count != 0) tidy(log);
  return removal;
}

bool finish_removal(Log& log, State open, const Intent& intent) {
  if (intent[2] > tail_position(log)) log.fail_corrupt("a removal reaches past its end");
  if (open.phase() == ListPhase::keep) return finish_keep(log, open, intent);
  if (open.phase() == ListPhase::cut) return finish_cut(log, open, intent);
  finish_weed(log, open, intent);
  return true;
}

}  // namespace shmq::list
