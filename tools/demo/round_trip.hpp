// Latency without queueing: two processes pass one entry at a time back and forth.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "demo/payload.hpp"

namespace shmq::demo {

/// The time of each round: two adds, two group reads and two acks. Throws if a reply is wrong.
std::vector<Clock::duration> run_round_trips(const std::string& store, std::size_t rounds);

}  // namespace shmq::demo
