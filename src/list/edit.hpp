// Removing elements: pops, trims, and removal by value. Each commits as state.hpp describes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "list/helping.hpp"
#include "list/removal.hpp"

namespace shmq::list {

/// What one handle keeps from call to call.
struct Popper {
  ScanCache cache;
  std::vector<format::ElementState*> states;
  std::size_t run = 0;  // Elements popped since it last left or found the list empty.
};

/// Only a popper that is behind looks ahead; one that is not would take the pusher's cache lines.
[[gnu::always_inline]] inline void look_ahead(const Element& element, std::size_t run) noexcept {
  if (run <= 2) return;
  __builtin_prefetch(element.bytes.data() + 768);
  __builtin_prefetch(element.bytes.data() + 768 + 64);
  __builtin_prefetch(element.state + 16, 1);
}

/// The hot path of a queue: pop()'s steps in the same order, without a Scan. Appends one element to
/// the empty `entries` if it directly follows the last that this handle took, and nothing was
/// pushed on the popper's side. In any other case it takes nothing.
[[gnu::always_inline]] inline Removal pop_next_in_queue(log::Pin& pin, Popper& popper, Side side,
                                                        std::vector<Entry>& entries) {
  Log& log = pin.log();
  log::Place& place = popper.cache.floor[index_of(opposite(side))];
  const log::Segment& segment = place.segment;
  if (segment.data() == nullptr || entries.capacity() == 0) return {};
  const State state = help_finish(log);
  if (state.removed() != place.position) return {};
  pin.move_to(segment.ref().sequence);
  if (!segment.is_live()) return {};
  const format::Link link = segment.link(place.link).load(seq_cst);  // SYNC(commit)
  if (!format::is_record(link)) return {};

  const auto index = static_cast<std::uint32_t>(place.position - segment.first());
  const std::uint32_t size = segment.record(link, index).size;
  const std::uint32_t after = link + format::record_bytes(size);
  Element element;
  States().fill(element, segment, index, link, size);
  look_ahead(element, popper.run);
  const format::Link next = segment.link(after).load(seq_cst);  // SYNC(commit)
  const bool empties = next == format::link_empty;
  if (!(empties || format::is_record(next)) || element.side == side || element.is_taken() ||
      may_hold(log, side)) {
    return {};
  }

  const Position end = place.position + 1;
  const auto open =
      propose(pin, state, {ListPhase::keep, pop_intent(side, element.rank(), end), end, empties});
  if (!open) return {};
  take(*element.state, end);
  close_removal(log, *open);
  entries.emplace_back() = element.entry();
  place.link = after;
  place.position = end;
  header_of(log).floor[index_of(opposite(side))].store(end, release);  // SYNC(list hint)
  // Otherwise the next entry is an element, since all the removals that the state counts lie below.
  if (empties) tidy_if_drained(segment);
  return {1, empties};
}

/// Polls briefly for a push, if the last pop from this side left off at the end of the log.
inline void poll_briefly(log::Pin& pin, const ScanCache& cache, Side side) {
  const log::Place& place = cache.floor[index_of(opposite(side))];
  if (place.segment.data() != nullptr && log::can_resume(pin, place)) log::poll_briefly(place);
}

/// Sets `entries` to up to `count` elements from one side, which the pin then covers.
Removal pop(log::Pin& pin, Popper& popper, Side side, std::size_t count,
            std::vector<Entry>& entries);

/// Keeps the elements from index `first` to `last`, which count as Redis's do.
Removal trim(Log& log, std::int64_t first, std::int64_t last);

/// Removes the first `count` elements with these bytes.
Removal remove(Log& log, ScanCache& cache, std::string_view bytes, std::size_t count, Side from);

}  // namespace shmq::list
