// A log's segments as a saver goes through them, one pin at a time. They include those that have
// retired since the cut. The log may be renamed or deleted meanwhile.
#pragma once

#include <optional>
#include <vector>

#include "log/cut.hpp"
#include "log/segment_table.hpp"

namespace shmq::snapshot {

/// Thrown when the cut cannot be copied, so that the save starts again. It never reaches a caller.
struct CutLost {};

/// Throws CutLost unless this saver's cut is still in force, and so has been all along.
inline void check_cut(peers::Peer& peer, PeerId saver) {
  if (log::saver_of(peer) != saver) throw CutLost{};
}

class Segments {
 public:
  /// For use before the cut. It lists the live segments.
  explicit Segments(Log& log) : Segments(log, {.newest = log::tail_ref(log).sequence}) {}
  Segments(Log& log, const log::CutMark& mark);

  /// Oldest first.
  [[nodiscard]] const std::vector<SegmentRef>& refs() const noexcept { return refs_; }
  [[nodiscard]] std::vector<SegmentRef> newest_first() const {
    return {refs_.rbegin(), refs_.rend()};
  }
  /// The segment is valid until the next call. Empty if the segment has gone, which a cut allows
  /// only for entries that were not wanted any more. Throws CutLost.
  std::optional<log::Segment> pin(SegmentRef ref);
  /// Lets writers reuse the segments below this sequence.
  void release_below(Sequence sequence);
  /// Lets writers reuse every segment, and frees the memory of those that have retired.
  void release_all() noexcept;

 private:
  log::Pin pin_;
  log::CutMark mark_;
  std::vector<SegmentRef> refs_;
};

}  // namespace shmq::snapshot
