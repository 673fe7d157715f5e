// The shared words of a snapshot's cut. log/cut.hpp has the protocol.
#pragma once

#include <cstddef>
#include <cstdint>

#include "format/shared.hpp"

namespace shmq::format {

/// Both words hold the peer ID of a saver, or zero.
struct StoreCut {
  Shared<std::uint64_t> saver;     // Its cut is in force. The saver sets it; anyone clears it.
  Shared<std::uint64_t> squeezed;  // A writer has run out of space during its cut. Anyone sets it.
};
static_assert(sizeof(StoreCut) == 16 && offsetof(StoreCut, squeezed) == 8);

/// What a log held at the cut. Each pair is a saver's peer ID and a value, and says nothing about
/// the cut of another saver.
struct alignas(128) LogCut {
  // Anyone sets these four by CAS, once for each cut and in this order.
  SharedPair deadline;
  SharedPair start;   // A stream's head, or a list's count of removals.
  SharedPair end;     // The tail's position.
  SharedPair newest;  // The tail's sequence, or zero if the log was no key.

  SharedPair copied;     // The segments below this sequence have been copied. The saver.
  SharedPair consumed;   // Every group had finished with the segments below this one. The saver.
  SharedPair name_size;  // Of the name at the cut, once a rename has set that aside. The renamer.
};
static_assert(offsetof(LogCut, start) == 16 && offsetof(LogCut, end) == 32);
static_assert(offsetof(LogCut, newest) == 48 && offsetof(LogCut, copied) == 64);
static_assert(offsetof(LogCut, consumed) == 80 && offsetof(LogCut, name_size) == 96);
static_assert(sizeof(LogCut) == 128);

/// The high word of an acknowledged cell whose entry became a dead letter while no cut was in
/// force.
inline constexpr std::uint64_t moved_outside_cut = 1;

}  // namespace shmq::format
