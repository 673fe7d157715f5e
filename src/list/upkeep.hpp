// Giving back what a list no longer needs: segments whose entries are all taken, in any order, and
// the file of a list that is empty. All of it is housekeeping, which others repeat if a peer dies.
#pragma once

#include "list/element.hpp"
#include "log/catalogue.hpp"

namespace shmq::list {

const log::Holders& elements_as_holders() noexcept;

/// For opening a key's log that is of interest only if it is a list.
inline constexpr log::Family lists_alone{
    format::FileKind::list,
    [](format::FileKind) -> const log::Holders& { return elements_as_holders(); }, true};

/// Retires the segments that hold no element, and wakes those who wait for room.
void tidy(Log& log) noexcept;

/// Whether this pinned segment is one of them. If so, it clears the mark that would make the next
/// tidy() pass over it as stranded.
bool offer_if_drained(const log::Segment& segment);

/// Tidies if this pinned, sealed segment is one of them.
void tidy_sealed(const log::Segment& segment) noexcept;

/// After a removal from this pinned segment alone.
inline void tidy_if_drained(const log::Segment& segment) noexcept {
  if (log::tail_ref(segment.log()) != segment.ref()) tidy_sealed(segment);
}

/// Destroys the log if the list is empty and nobody sleeps on it. The "destroyed" link competes
/// with pushes, so none is lost.
void reclaim(Log& log) noexcept;

/// A handle calls these when it starts and stops using the log, so that sweeps leave its file alone
/// in between. Otherwise the handle would make the file again, which brings the next sweep nearer,
/// and those who use many empty lists would never come to rest. Each is one store, and dying
/// between them leaves the ID of a dead peer, which protects nothing.
void start_using(Log& log);
void stop_using(Log& log) noexcept;

/// Call it before making a list's file. Now and then it reclaims some of the store's lists that no
/// living peer uses, so that those left by dead peers cannot pile up.
void sweep(peers::Peer& peer) noexcept;

}  // namespace shmq::list
