// The cut: one instant of the whole store, which a snapshot copies while others go on working.
//
// A saver takes the cut by storing its peer ID in the store file. From then on, whoever is about to
// take something out of a log, or to move something into one, first marks that log: it records in
// the header what the log holds. The saver marks the logs that nobody else has. So:
//  C1. Nothing that was removed after the cut is missing from its log's mark. An operation that
//      looked for the cut just before it was taken counts as having come before it. A move looks
//      again once it has landed, so at worst its element is in the marks of both logs.
//  C2. Nothing that was moved after the cut is in its target's mark.
//  C3. A marked segment that retires carries the saver's ID in its slot, and is not reused until
//      the saver has copied it.
//  C4. A marked log gets a further name, `<saver>-<identity>.kept`, before it loses its own.
//
// Nobody waits and no call fails for the saver's sake: whoever cannot do one of these steps ends
// the cut instead, and the saver starts again. Anyone may repeat each step, so dying in one leaves
// nothing to repair. Whoever finds the saver dead ends its cut.
//
// SYNC(cut): every access is sequentially consistent. The saver stores its ID and then reads the
// logs; the others read that ID and then change a log.
#pragma once

#include <optional>

#include "log/log.hpp"

namespace shmq::log {

/// The saver whose cut is in force, or zero. It may be dead.
inline PeerId saver_of(const peers::Peer& peer) noexcept {
  return peer.shared().cut.saver.load(seq_cst);  // SYNC(cut)
}

[[gnu::cold]] void write_cut_mark(Log& log) noexcept;

/// Upholds C1 and C2. Outside a save it costs one load of a word that does not change.
[[gnu::always_inline]] inline void mark_cut(Log& log) noexcept {
  const PeerId saver = saver_of(log.peer());
  if (saver != 0 && log.header().cut.newest.low.load(seq_cst) != saver) [[unlikely]]  // SYNC(cut)
    write_cut_mark(log);
}

/// The values of format::LogCut.
struct CutMark {
  PeerId saver = 0;
  std::uint64_t deadline = 0;
  std::uint64_t start = 0;
  Position end = 0;
  Sequence newest = 0;
};

/// Marks the log. Empty unless a saver has yet to copy some of it.
std::optional<CutMark> awaited_mark(Log& log) noexcept;

/// Upholds C3: the high word for the slot of a segment that is about to retire.
PeerId keeper_of_segment(Log& log, Sequence sequence) noexcept;
/// Whether a living saver keeps the retired segment whose slot has this word.
bool is_kept_for_saver(Log& log, format::Pair idle);

/// For a full file system: stops the saver from keeping entries that were consumed before its cut.
void tell_saver_of_shortage(const peers::Peer& peer) noexcept;
/// For a write that would otherwise fail: ends the cut if the saver keeps a retired segment of this
/// log, and says whether it did.
bool take_back_from_saver(Log& log);

/// Ends this saver's cut if it is in force, and unlinks the files that were kept for it.
void end_cut(const peers::Peer& peer, PeerId saver) noexcept;

/// Sets a word of the log's mark, unless it has been set for this cut. It does nothing once the cut
/// has ended, so that a paused caller cannot overwrite the mark of a later cut.
void set_once(const Log& log, format::SharedPair& word, PeerId saver, std::uint64_t value);

/// Whether that saver's cut is in force. It ends the cut of one that has died.
bool is_saving(const peers::Peer& peer, PeerId saver);

/// Takes a step for the saver's sake if its cut is in force, and ends the cut if that fails.
template <class Step>
void do_or_end_cut(const Log& log, PeerId saver, Step step) noexcept {
  try {
    if (is_saving(log.peer(), saver)) step();
  } catch (const std::exception&) {
    end_cut(log.peer(), saver);
  }
}

}  // namespace shmq::log
