#include "list/edit.hpp"

#include <deque>

#include "catalog/open.hpp"
#include "catalog/rename.hpp"
#include "list/read.hpp"

namespace shmq::list {
namespace {

// For a handle whose log has been renamed. Opening its old name finishes the rename.
void finish_renamed(const Log& log) {
  static_cast<void>(catalog::open_log(log.peer(), lists_like(log), log.name()));
  const auto next = catalog::open_renamed(log.peer(), lists_like(log), log.header().identity.file);
  if (next) help_finish(*next);
}

// Removes the `chosen` elements. Empty if another removal came first. The pin covers `chosen`.
std::optional<Removal> remove_matching(log::Pin& pin, const Counts& counts, Side from,
                                       const std::vector<Element>& chosen) {
  Log& log = pin.log();
  if (chosen.empty())
    return still_holds(log, counts.state) ? std::optional(Removal{}) : std::nullopt;
  const std::uint64_t removed = counts.state.removed() + chosen.size();
  const Intent intent{index_of(from), chosen.back().position, counts.limit, 0};
  const auto open = propose(pin, counts.state,
                            {ListPhase::remove_matching, intent, removed, removed == counts.limit});
  if (!open) return std::nullopt;
  for (const Element& element : chosen) take(*element.state, removed);
  close_removal(log, *open);
  return Removal{chosen.size(), open->empties()};
}

std::optional<Removal> remove_by_scan(Log& log, ScanCache& cache, std::string_view bytes,
                                      std::size_t count, Side from) {
  const Counts counts = read_counts(log);
  log::Pin pin(log);
  Scan scan(pin, cache, from, counts.limit);
  std::vector<Element> chosen;
  Touched touched;
  while (chosen.size() < count) {
    const auto element = scan.next();
    if (!element) break;
    if (element->bytes != bytes) continue;
    chosen.push_back(*element);
    touched.add(scan.segment());
  }
  const std::optional<Removal> removal = remove_matching(pin, counts, from, chosen);
  if (!removal) return std::nullopt;
  log.peer().after_commit([&] {
    if (!touched.offer_drained()) return;
    pin.drop();
    tidy(log);
  });
  return removal;
}

Removal remove_under_contention(Log& log, std::string_view bytes, std::size_t count, Side from) {
  log::Pin pin(log);
  Candidates matches(pin, from, all, bytes);
  for (;;) {
    const Counts counts = read_counts(log);
    matches.extend_to(counts.limit);
    std::deque<Element>& found = matches.found;
    while (!found.empty() && found.front().is_taken()) found.pop_front();
    while (!found.empty() && found.back().is_taken()) found.pop_back();
    std::vector<Element> chosen;
    for (auto match = found.begin(); match != found.end() && chosen.size() < count; ++match) {
      if (!match->is_taken()) chosen.push_back(*match);
    }
    if (const auto removal = remove_matching(pin, counts, from, chosen)) return *removal;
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
    popper.states.clear();
    const State state = help_finish(log);
    Scan scan(pin, popper.cache, side);
    Rank last = 0;
    Sequence only_segment = 0;
    while (entries.size() < count) {
      const auto element = scan.next();
      if (!element) break;
      const Sequence segment = scan.segment().ref().sequence;
      only_segment = entries.empty() || segment == only_segment ? segment : 0;
      entries.emplace_back() = element->entry();
      popper.states.push_back(element->state);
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
    for (format::ElementState* element_state : popper.states) take(*element_state, removed);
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
    const Counts counts = read_counts(log);
    const Slice kept = slice(counts.length(), first, last);
    const bool exists = counts.length() != 0;  // Redis reports even a trim that takes nothing.
    const Removal removal{counts.length() - kept.count, exists && kept.count == 0, exists};
    if (removal.count == 0) return removal;

    const std::uint64_t removed = counts.state.removed() + removal.count;
    const Intent intent = removal.emptied ? keep_intent(INT64_MAX, INT64_MAX, counts.limit)
                                          : Intent{kept.before, kept.after, counts.limit, 0};
    const ListPhase phase = removal.emptied ? ListPhase::keep : ListPhase::trim;
    log::Pin pin(log);
    log::pin_tail(pin);
    if (const auto open = propose(pin, counts.state, {phase, intent, removed, removal.emptied})) {
      bool tidies = true;
      log.peer().after_commit([&] {
        tidies = finish_removal(log, *open, intent);
        // A helper may have taken the trim over, and a sync must find all its elements taken.
        help_finish(log);
      });
      pin.drop();
      if (log.is_durable() && log.is_renamed())
        log.peer().after_commit([&] { finish_renamed(log); });
      if (tidies) tidy(log);
      return removal;
    }
  }
}

Removal remove(Log& log, ScanCache& cache, std::string_view bytes, std::size_t count, Side from) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (const auto removal = remove_by_scan(log, cache, bytes, count, from)) return *removal;
  }
  const Removal removal = remove_under_contention(log, bytes, count, from);
  if (removal.count != 0) tidy(log);
  return removal;
}

}  // namespace shmq::list
