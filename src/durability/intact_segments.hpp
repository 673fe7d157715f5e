// Finding out which entries have survived a reboot. It changes nothing but segments' indexes, and
// needs no pins: nobody else uses the log until it has been recovered.
//
// By D1 and D2 the slots up to the anchored sequence tell the truth, and their segments are whole.
// From there on, the links are followed for as long as the checksums hold.
#pragma once

#include <vector>

#include "log/segment.hpp"

namespace shmq::durability {

/// The part of a segment that is good.
struct IntactSegment {
  log::Segment segment;
  log::End end;
  std::uint32_t last = 0;                  // The offset of its last record, if any.
  std::uint32_t top = format::first_link;  // The highest link in memory.
};

struct IntactSegments {
  std::vector<IntactSegment> segments;  // In order. The last is the tail.
  Sequence anchored = 0;
};

enum class Checksums : std::uint8_t {
  verify,
  write,  ///< For a log that was made in memory and copied to a disk.
};

/// Throws Errc::corrupt if something that was synced is damaged or missing.
IntactSegments find_intact_segments(Log& log, Checksums checksums);

}  // namespace shmq::durability
