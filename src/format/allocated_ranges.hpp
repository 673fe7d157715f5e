// Which parts of a log's file must have pages, according to its own tables.
#pragma once

#include <vector>

#include "os/allocation.hpp"

namespace shmq::format {

/// In no order, and in whole pages. It reads the tables without touching a mapping, since their own
/// pages may be missing. A table whose limit is impossible is left out, and nothing else is
/// checked. Acquired slots are left out too, unless a seal may have made them the stream's.
std::vector<os::ByteRange> allocated_ranges(const os::File& file);

/// Gives the file whatever pages a copy has cost it: see os::restore_allocation(). A log that
/// awaits recovery gets only its table of slots, since recovery decides which segments stay.
void restore_allocation(const os::File& file, bool awaits_recovery);

}  // namespace shmq::format
