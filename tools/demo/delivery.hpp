// Producers and a consumer group at full speed, with one consumer killed on the way.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "demo/payload.hpp"
#include "demo/tally.hpp"

namespace shmq::demo {

struct Delivery {
  Counts counts;
  std::uint64_t held = 0;               ///< Received by the killed consumer and not acknowledged.
  std::uint64_t left_pending = 0;       ///< In the group's own pending list, at the end.
  Clock::duration elapsed{};            ///< From starting the first process to the last ack.
  std::vector<Clock::duration> delays;  ///< From add() being called to read() returning.
};

/// Prints each start and kill as it happens.
Delivery run_delivery(const std::string& store, std::uint64_t entries);

}  // namespace shmq::demo
