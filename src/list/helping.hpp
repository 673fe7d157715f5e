// Getting a closed state, by first finishing whatever operation another peer has left open.
// state.hpp has the protocol.
#pragma once

#include "list/state.hpp"

namespace shmq::list {

/// Moves a state that is not closed to its next phase, unless another peer does so first.
void advance(Log& log, State state);

/// Returns a closed state, having finished any operation that another peer has left open.
[[gnu::always_inline]] inline State help_finish(Log& log) {
  for (;;) {
    const State state{header_of(log).state.load()};  // SYNC(removal)
    if (state.phase() == ListPhase::closed) [[likely]]
      return state;
    advance(log, state);
  }
}

/// The list at one moment.
struct Counts {
  State state;
  Position limit = 0;  // The tail's position.

  [[nodiscard]] std::uint64_t length() const noexcept { return limit - state.removed(); }
};

Counts read_counts(Log& log);

/// A length of zero means that the key does not exist.
inline std::uint64_t length(Log& log) { return read_counts(log).length(); }

/// Readies a list's log for pushes. Call it after opening one; it may be repeated.
void adopt(Log& log);

}  // namespace shmq::list
