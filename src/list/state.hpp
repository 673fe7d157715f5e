// The state word, which puts a list's removals in one order.
//
// A push commits by its link and never looks here. Everything else reads a closed state, works out
// what to do, writes that into its hazard slot, and swaps the state for an open one. That CAS
// commits a removal, whatever its size. Marking the elements and closing the state follow, and
// whoever finds the state open does both. So dying before the CAS changes nothing, and dying after
// it leaves nothing but that work. SYNC(removal): the intent precedes the open state, and the
// element states precede the closed one.
//
// The length is the tail's position less the state's count.
//
// A removal does not fail when a push overtakes it; it counts as having come just before that push.
// This holds as long as nobody has seen the push without the removal. So a reader that finds new
// pushes moves the state's horizon up to them, which fails the removals that are under way.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "list/element.hpp"
#include "log/cut.hpp"

namespace shmq::list {

using format::ListPhase;
using Intent = std::array<std::uint64_t, 4>;

struct State {
  format::Pair word;

  [[nodiscard]] ListPhase phase() const noexcept {
    return static_cast<ListPhase>(format::ListPhaseBits::get(word.low));
  }
  [[nodiscard]] std::uint64_t removed() const noexcept { return word.high; }
  [[nodiscard]] bool empties() const noexcept { return format::ListEmpties::get(word.low) != 0; }
};

constexpr std::uint64_t closed_at(Position horizon) noexcept {
  return format::ListPhaseBits::put(static_cast<std::uint8_t>(ListPhase::closed)) |
         format::ListHorizon::put(horizon);
}

inline bool is_still(const Log& log, State state) noexcept {
  return header_of(log).state.low.load(seq_cst) == state.word.low;  // SYNC(removal)
}

/// Whether the element states are as they were in this closed state.
inline bool still_holds(const Log& log, State state) noexcept {
  const State now{header_of(log).state.load()};  // SYNC(removal)
  return now.phase() == ListPhase::closed && now.removed() == state.removed();
}

struct Proposal {
  ListPhase phase;
  Intent intent;
  std::uint64_t removed;  // The state's new count.
  bool empties;
};

/// The commit. Returns the open state, unless the state was no longer `seen`. The pin has a hazard
/// slot, other than one that `seen` names.
[[gnu::always_inline]] inline std::optional<State> propose(log::Pin& pin, State seen,
                                                           const Proposal& proposal) noexcept {
  format::ListHeader& header = header_of(pin.log());
  log::mark_cut(pin.log());
  // The hazard slot's last owner may have left an operation open, whose intent is still needed.
  if (header.state.low.load(seq_cst) != seen.word.low) return std::nullopt;
  format::HazardSlot& hazard = pin.hazard();
  for (std::size_t word = 0; word < proposal.intent.size(); ++word) {
    hazard.intent[word].store(proposal.intent[word], release);  // SYNC(removal)
  }
  const std::uint64_t serial = proposal.phase == ListPhase::link
                                   ? header.links.fetch_add(1, relaxed)  // Only unique.
                                   : proposal.removed;
  const State open{{format::ListPhaseBits::put(static_cast<std::uint8_t>(proposal.phase)) |
                        format::ListEmpties::put(proposal.empties ? 1 : 0) |
                        format::ListHazard::put(
                            static_cast<std::uint64_t>(&hazard - pin.log().front().hazards)) |
                        format::ListSerial::put(serial),
                    proposal.removed}};
  if (!header.state.replace(seen.word, open.word)) return std::nullopt;  // SYNC(removal)
  return open;
}

/// Marks an element as taken by the committed removal that brought the count to `removed`.
inline void take(format::ElementState& state, std::uint64_t removed) noexcept {
  state.taken.store(removed, release);  // SYNC(removal)
}

/// Call it before closing a removal that empties the list, so that later pushes do not inherit the
/// key's expiry. Whoever sets a new deadline closes this state first, so a paused caller cannot
/// drop that one.
inline void drop_deadline(Log& log, State open) noexcept {
  const std::uint64_t deadline = log.header().deadline.load(seq_cst);  // SYNC(expiry)
  if (deadline > format::deadline_passed && is_still(log, open))
    log.header().deadline.replace(deadline, 0, seq_cst);  // SYNC(expiry)
}

/// Call it once the removal's elements are marked as taken.
[[gnu::always_inline]] inline void close_removal(Log& log, State open) noexcept {
  if (open.empties()) drop_deadline(log, open);
  header_of(log).state.replace_low(open.word.low, closed_at(0));  // SYNC(removal)
}

}  // namespace shmq::list
