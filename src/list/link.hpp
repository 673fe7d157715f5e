// A push that depends on a list's state: one that reports the length, or the second half of a move.
//
// The pusher writes its records into the target's tail and then opens the state, naming one link
// and the value that it is to get. The CAS on that link is the commit. Whoever finds the state open
// tries the same CAS, and the link's value then tells everyone alike whether the push has landed or
// another took its place. So finishing a dead peer's move needs no room and cannot fail for want of
// it, and a full or wrong target stops the move before anything has changed.
//
// The verdict must stay readable until the source's state is closed. So each list of a move holds a
// move intent that names the other, and the target finishes those moves before it gives up a
// segment or its file. A link that is gone has therefore not landed.
//
// On a disk, whatever the policy:
//  D7. A moved element is on the disk in the target before it is marked as taken in the source.
//
// An attempt fails only because another call has taken effect, with one exception: two pushers
// whose records each need a segment of their own can seal each other's before it is linked. So
// nothing that takes time in proportion to the records may come between that seal and the link.
#pragma once

#include <optional>

#include "list/state.hpp"
#include "writing/uncommitted_append.hpp"

namespace shmq::list {

std::span<format::MoveIntent> move_intents(Log& log);

/// The list that a move intent names. Null if it has been destroyed, whatever has its name now.
catalog::OpenLog open_other(const Log& log, const format::MoveIntent& move_intent);

/// What leaves the source if the push lands.
struct Departure {
  Element element;
  bool empties = false;
  std::uint32_t move_intent = 0;  // 1 + its index in the source; zero if the source is the target.
};

/// Records that lie unlinked in what was the tail a moment ago.
struct Staged {
  writing::UncommittedAppend uncommitted;
  std::uint64_t digest = 0;  // Of their content, on a disk.
};

/// Links the records at `end` of their segment, provided that the pin's list is still in the state
/// `seen`. False if that has changed, or the link was taken. If it throws, a move may be left open.
bool link_if(log::Pin& pin, State seen, Staged& staged, const log::End& end,
             const std::optional<Departure>& departure);

/// Decides and closes an open link, whoever began it.
void finish_link(Log& log, State open, const Intent& intent);

}  // namespace shmq::list
