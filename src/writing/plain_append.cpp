#include "writing/plain_append.hpp"

namespace shmq::writing {

bool commit_behind_others(TailState& tail, std::uint32_t offset, std::uint32_t bytes,
                          std::uint32_t count_before, std::uint64_t now_ms) noexcept {
  const ReservedRange range{1, bytes, offset, count_before};
  try {
    if (commit_at_end(tail.segment, range, tail.end, {}, now_ms) == Status::ok) return true;
  } catch (const std::exception&) {
    // The caller's full append meets the same error, and throws it.
  }
  tail.unreserve(range);
  return false;
}

}  // namespace shmq::writing
