// The arithmetic by which a writer sizes its next segment, and is given or refused one. It touches
// no shared memory, so that the observer can apply the same rules to its copies.
#pragma once

#include <algorithm>
#include <cstdint>

#include "log/settings.hpp"
#include "log/stranded.hpp"

namespace shmq::log {

/// The sizes for a new segment whose first records are known.
struct SegmentPlan {
  std::uint32_t planned = 0;
  std::uint32_t needed = 0;  // The least that holds those records.
};

/// What `count` records of `bytes` in all take in a segment, with their index entries.
inline std::uint32_t indexed_bytes(std::uint32_t count, std::uint32_t bytes) noexcept {
  return bytes + count * std::uint32_t{sizeof(format::IndexEntry)};
}

/// For records whose indexed_bytes() are `bytes`.
inline SegmentPlan plan_next_segment(std::uint64_t capacity, bool is_prefaulted, const Usage& usage,
                                     std::uint32_t bytes) noexcept {
  return {plan_segment_bytes(capacity, segment_ceiling(capacity, usage),
                             is_prefaulted ? capacity : usage.kept_bytes, bytes),
          static_cast<std::uint32_t>(
              format::room_for(format::bytes_needed({0, format::first_link + bytes})))};
}

/// Whether one more live segment of `bytes` keeps a log within `limit`.
inline bool has_room_within(std::uint64_t limit, const Usage& usage, std::uint32_t bytes) noexcept {
  return usage.segments < max_live_segments && usage.live_bytes + bytes <= limit;
}

/// Whether an idle segment of `room` bytes can serve as the planned one.
inline bool is_reusable(std::uint32_t room, std::uint64_t capacity, const Usage& usage,
                        SegmentPlan plan) noexcept {
  const std::uint64_t left = capacity - std::min(capacity, usage.live_bytes);
  return room >= std::max(plan.needed, plan.planned / 2) &&
         room <= std::clamp<std::uint64_t>(left, plan.planned, std::uint64_t{4} * plan.planned);
}

/// A segment for several large entries stays whole while any of them is pinned or the newest. So it
/// is planned as if the free space were the capacity, where that is less.
inline std::uint32_t fit_to_free_space(std::uint64_t capacity, std::uint64_t free_bytes,
                                       SegmentPlan plan) noexcept {
  return std::min(plan.planned, plan_segment_bytes(free_bytes, full_segment_bytes(capacity),
                                                   capacity, plan.needed));
}

/// Memory beyond the capacity that pins and claims may hold before writers are refused.
inline std::uint64_t pinned_limit(std::uint64_t capacity) noexcept {
  return capacity + (std::uint64_t{512} << 20);
}

/// Whether a log has stranded segments at all. One under 4 MiB has none, since its segments are not
/// much larger than the smallest that there can be.
inline bool allows_stranding(std::uint64_t capacity, Policy policy) noexcept {
  return capacity >= (std::uint64_t{4} << 20) && policy != Policy::drop_oldest;
}

/// A segment of `count` entries is stranded if no more than this many keep it. With over 32 in each
/// segment, the capacity holds thousands of them in any case.
inline std::uint32_t most_survivors(std::uint32_t count) noexcept {
  return std::min(count / 16, 32U);
}

}  // namespace shmq::log
