// One entrant of one measure, set up and ready to play short rounds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/system.hpp"

namespace bench {

/// The polling floor's round trip on either side of a round, in nanoseconds.
struct Probes {
  float before = 0;
  float after = 0;
};

struct Round {
  double value = 0;              ///< In the measure's unit; for latencies, their median.
  std::vector<float> samples{};  ///< Latencies in nanoseconds, sorted.
  std::optional<Probes> probes{};
};

/// Plays a round of about the given length. It owns whatever the entrant needs.
using Trial = std::function<Round(Duration)>;

/// Gives the mean time of as many calls as fit the round, between one and `most` bursts.
template <class Operation>
Trial timed(std::size_t burst, std::size_t most, Operation operation) {
  return [burst, most, operation](Duration length) mutable {
    const Time start = Clock::now();
    Duration elapsed{};
    std::size_t bursts = 0;
    do {
      for (std::size_t count = 0; count < burst; ++count) operation();
      elapsed = Clock::now() - start;
    } while (++bursts < most && elapsed < length);
    return Round{nanoseconds(elapsed) / static_cast<double>(bursts * burst)};
  };
}

/// The value that `fraction` of the sorted, non-empty `values` lie below.
template <class Values>
double quantile(const Values& values, double fraction) {
  const auto rank = static_cast<std::size_t>(fraction * static_cast<double>(values.size()));
  return static_cast<double>(values[std::min(rank, values.size() - 1)]);
}

template <class Values>
double median(Values values) {
  std::sort(values.begin(), values.end());
  return quantile(values, 0.5);
}

/// A rate in the unit that all rate measures use.
inline double million_per_second(std::uint64_t count, Duration time) {
  return static_cast<double>(count) / seconds(time) / 1e6;
}

}  // namespace bench
