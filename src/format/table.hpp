// Tables that grow in place. Each has address space for its greatest size, and a limit word that
// says how many of its items have pages. The limit only rises.
#pragma once

#include <algorithm>
#include <cstdint>

#include "format/shared.hpp"

namespace shmq::format {

inline constexpr Fault impossible_table_size = "a table has an impossible size";

constexpr bool is_possible_limit(std::uint32_t limit, std::size_t most) noexcept {
  return limit != 0 && limit <= most;
}

/// Doubles a table in which the caller has seen `seen` items, unless that is `most` already.
/// `preallocate` gives pages to the first so many items. Any peer can repeat both steps, so dying
/// here leaves nothing to repair.
template <class Preallocate>
bool grow_table(Shared<std::uint32_t>& limit, std::size_t seen, std::size_t most,
                Preallocate preallocate) {
  if (seen >= most) return false;
  const auto count = static_cast<std::uint32_t>(std::clamp<std::size_t>(2 * seen, 1, most));
  preallocate(count);
  limit.raise(count);  // SYNC(limit): the pages exist before anyone looks at them.
  return true;
}

}  // namespace shmq::format
