// When a failed entry is tried again.
#pragma once

#include <algorithm>

#include <shmq/worker.hpp>

#include "format/hash.hpp"
#include "os/clock.hpp"

namespace shmq::jobs {

/// Rounds up, and leaves room to add the result to the time of day.
inline std::uint64_t to_ms(Duration time) {
  const auto rounded = std::chrono::ceil<std::chrono::milliseconds>(std::min(time, forever / 2));
  return static_cast<std::uint64_t>(rounded.count());
}

/// The first wall-clock millisecond by which a delay that begins now is over.
inline std::uint64_t ms_after(std::uint64_t delay_ms) {
  return os::wall_ms() + (delay_ms == 0 ? 0 : delay_ms + 1);  // The present one is partly over.
}

/// The delay doubles with each delivery. It is spread over a range of a fifth, so that entries
/// which have failed together do not return together. `entry` is any number that tells those
/// entries apart.
inline std::uint64_t backoff_ms(const WorkerOptions& options, std::uint32_t deliveries,
                                std::uint64_t entry) {
  const std::uint64_t longest = to_ms(options.max_retry_delay);
  const std::uint64_t first = std::min(to_ms(options.retry_delay), longest);
  std::uint64_t delay = first;
  for (std::uint32_t failure = 1; failure < deliveries && delay != 0 && delay < longest; ++failure)
    delay *= 2;
  const std::uint64_t most = std::min(delay + delay / 5, longest);
  const std::uint64_t least = std::max(std::min(delay, longest - longest / 6), first);
  return least + format::hash(std::as_bytes(std::span(&entry, 1)), deliveries) % (most - least + 1);
}

}  // namespace shmq::jobs
