#include "list/edit.hpp"

#include <deque>

#include "list/queue.hpp"
#include "list/read.hpp"
#include "list/upkeep.hpp"
#include "log/renaming.hpp"
#include "os/failure.hpp"

namespace shmq::list {
namespace {

// For a handle whose life has ended. Opening its old name finishes the rename.
void settle_renamed(const Log& log) {
  static_cast<void>(log::open_log(log.peer(), lists_alone, log.name()));
  const auto next = log::open_renamed(log.peer(), lists_alone, log.header().identity.file);
  if (next) settle(*next);
}

// Takes the elements from one side for as long as they are `wanted`.
template <class Wanted>
void take_while(Log& log, State open, Side from, Position limit, Wanted wanted) {
  log::Pin pin(log);
  Trail trail;
  Scan scan(pin, trail, from, limit);
  for (auto element = scan.next(); element && wanted(*element); element = scan.next()) {
    take(*element->cell, open.removed());
  }
}

void finish_keep(Log& log, State open, const Intent& intent) {
  const auto lowest = static_cast<Rank>(intent[0]);
  const auto highest = static_cast<Rank>(intent[1]);
  if (lowest != INT64_MIN) {
    take_while(log, open, Side::left, intent[2],
               [lowest](const Element& element) { return element.rank() < lowest; });
  }
  if (highest != INT64_MAX) {
    take_while(log, open, Side::right, intent[2],
               [highest](const Element& element) { return element.rank() > highest; });
  }
  close_removal(log, open);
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
void finish_cut(Log& log, State open, const Intent& intent) {
  const Position limit = intent[2];
  const auto lowest = intent[0] == 0 ? INT64_MIN : rank_at(log, Side::left, intent[0], limit);
  const auto highest = intent[1] == 0 ? INT64_MAX : rank_at(log, Side::right, intent[1], limit);
  if (!lowest || !highest) {
    if (header_of(log).state.load() != open.word) return;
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
  if (const auto next = propose(seat_is_named ? second : first, open, bounds)) {
    finish_keep(log, *next, keep);
  }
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

// All the elements with certain bytes, in the list's order. It is brought up to date by looking at
// new entries alone, which is quick enough to get a commit in between those of busy poppers.
class Matches {
 public:
  Matches(log::Pin& pin, std::string_view bytes) : pin_(pin), bytes_(bytes) {
    log::pin_tail(pin);
    extend_to(tail_position(pin.log()));
  }

  void extend_to(Position limit) {
    if (seen_ >= limit) return;
    log::Walker walker(pin_);
    Cells cells;
    walker.keep_pins();
    walker.seek(seen_);
    while (const auto record = walker.next()) {
      const Element element = cells.element(walker.segment(), walker.index() - 1, *record);
      if (element.position >= limit) break;
      if (element.is_taken() || element.bytes != bytes_) continue;
      found_.insert(element.side == Side::left ? found_.begin() : found_.end(), element);
    }
    seen_ = limit;
  }

  std::vector<Element> first(std::size_t count, Side from) {
    while (!found_.empty() && found_.front().is_taken()) found_.pop_front();
    while (!found_.empty() && found_.back().is_taken()) found_.pop_back();
    std::vector<Element> chosen;
    for (std::size_t step = 0; step < found_.size() && chosen.size() < count; ++step) {
      const Element& element = found_[from == Side::left ? step : found_.size() - 1 - step];
      if (!element.is_taken()) chosen.push_back(element);
    }
    return chosen;
  }

 private:
  log::Pin& pin_;
  std::string_view bytes_;
  std::deque<Element> found_;
  Position seen_ = 0;
};

std::optional<Removal> remove_by_scan(log::Pin& pin, std::string_view bytes, std::size_t count,
                                      Side from) {
  const Census census = take_census(pin.log());
  Trail trail;
  Scan scan(pin, trail, from, census.limit);
  std::vector<Element> chosen;
  while (chosen.size() < count) {
    const auto element = scan.next();
    if (!element) break;
    if (element->bytes == bytes) chosen.push_back(*element);
  }
  return weed(pin, census, from, chosen);
}

Removal remove_under_contention(log::Pin& pin, std::string_view bytes, std::size_t count,
                                Side from) {
  Matches matches(pin, bytes);
  for (;;) {
    const Census census = take_census(pin.log());
    matches.extend_to(census.limit);
    if (const auto removal = weed(pin, census, from, matches.first(count, from))) return *removal;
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
      os::after_commit([&] {
        finish_removal(log, *open, proposal.intent);
        settle(log);  // A helper may have taken the cut over, and a sync must find all its cells.
      });
      pin.drop();
      if (log.is_durable() && log.is_renamed()) os::after_commit([&] { settle_renamed(log); });
      tidy(log);
      return removal;
    }
  }
}

Removal remove(Log& log, std::string_view bytes, std::size_t count, Side from) {
  log::Pin pin(log);
  std::optional<Removal> removal = remove_by_scan(pin, bytes, count, from);
  if (!removal) removal = remove_by_scan(pin, bytes, count, from);
  if (!removal) removal = remove_under_contention(pin, bytes, count, from);
  pin.drop();
  if (removal->count != 0) tidy(log);
  return *removal;
}

void finish_removal(Log& log, State open, const Intent& intent) {
  if (intent[2] > tail_position(log)) log.fail_corrupt("a removal reaches past its end");
  if (open.phase() == ListPhase::keep) return finish_keep(log, open, intent);
  if (open.phase() == ListPhase::cut) return finish_cut(log, open, intent);
  finish_weed(log, open, intent);
}

}  // namespace shmq::list
