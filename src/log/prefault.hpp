#pragma once

#include <cstddef>

#include "log/log.hpp"

namespace shmq::log {

/// Backs segments and columns for a capacity's worth of entries of about this size, and maps all of
/// the stream's pages into this process. It holds one slot at a time, so writers go on meanwhile.
void prefault(Log& log, std::size_t entry_bytes);

}  // namespace shmq::log
