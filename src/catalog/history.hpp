// Making room on a file system that is full before the keys are. Each step is a retirement or a
// seal like any writer's, so dying here leaves nothing else to repair.
#pragma once

#include <cstdint>

#include "catalog/open.hpp"

namespace shmq::catalog {

/// Gives back about `bytes` from the logs of a family, the largest first: their spare segments, and
/// those that their policies would recycle because they are consumed. False if it freed nothing.
/// It waits for nobody, and so passes over a log that awaits recovery.
bool free_history(peers::Peer& peer, const Family& family, std::uint64_t bytes) noexcept;

}  // namespace shmq::catalog
