// Every measure of the harness, with its entrants.
#pragma once

#include <cstddef>
#include <vector>

#include "core/measure.hpp"

namespace bench {

/// How much work a run does.
struct Effort {
  std::size_t rounds = 32;
  Duration round_length = 10ms;
  /// Three of the 16 MiB terms with which Aeron does best.
  std::size_t ring_bytes = 48 * mib;
  Duration lap_limit = 3s;
  /// The longer of the two streams whose operations are compared. The other is a tenth of it.
  std::size_t history_entries = 10'000'000;
  std::size_t recovered_bytes = 1024 * mib;
  /// Divides the sizes of the measures in growth.hpp.
  std::size_t growth_divisor = 1;
};

/// Enough to show that everything runs, and too little for figures.
inline constexpr Effort quick_effort{2, 1ms, 3 * mib, 20ms, 20'000, mib, 100};

std::vector<Measure> plan(const Effort& effort);

}  // namespace bench
