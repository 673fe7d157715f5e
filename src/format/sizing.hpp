// The rules by which a writer sizes its next segment, and is given or refused one. They touch no
// shared memory, so that the observer can apply them to its copies.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "format/segment.hpp"
#include "format/stream_file.hpp"

namespace shmq::format {

/// The other slots are for segments that are pinned, acquired or spare.
inline constexpr std::uint32_t max_live_segments = max_slots - max_slots / 16;

struct Usage {
  std::uint64_t live_bytes = 0;      // What counts against the capacity.
  std::uint64_t kept_bytes = 0;      // `live_bytes` less the trimmed part of the head's segment.
  std::uint64_t stranded_bytes = 0;  // The part of `live_bytes` that is in stranded segments.
  std::uint32_t segments = 0;
  std::optional<SegmentRef> oldest;  // Empty if the tail is the only segment.
};

/// The size of the segments of a stream that is filled to `capacity`.
inline std::uint32_t full_segment_bytes(std::uint64_t capacity) noexcept {
  const std::uint64_t share =
      std::max({capacity / 256, std::min(capacity / 64, std::uint64_t{512} << 10),
                std::min(capacity / 16, std::uint64_t{256} << 10)});
  return static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(std::bit_floor(share), min_segment_bytes, max_segment_bytes));
}

/// Whether records of this size get a segment to themselves. They are at least half the size of an
/// ordinary segment, which bounds both the slots that they use and the waste beside them.
inline bool is_large(std::uint64_t capacity, std::uint32_t bytes) noexcept {
  return bytes >= std::max(std::uint64_t{512} << 10, capacity / 512);
}

/// The size for a new segment whose first `need` bytes are spoken for, in a stream that keeps
/// `kept` bytes. Segments grow with the stream up to `ceiling`, so small streams stay small and
/// large ones have few segments; and they grow with the entries, so little is wasted at their ends.
inline std::uint32_t plan_segment_bytes(std::uint64_t capacity, std::uint32_t ceiling,
                                        std::uint64_t kept, std::uint32_t need) noexcept {
  const std::uint64_t for_stream =
      std::min<std::uint64_t>(ceiling, std::max(std::uint64_t{16} << 10, std::bit_floor(kept / 4)));
  // Under a lowered ceiling, a batch with one stranded entry must not keep other batches too.
  const std::uint64_t per_segment = ceiling < full_segment_bytes(capacity) ? 1 : 4;
  const std::uint64_t for_entries =
      std::min({std::bit_ceil(per_segment * need), std::bit_floor(capacity / 8),
                std::uint64_t{max_segment_bytes}});
  const std::uint64_t target = std::max(for_stream, is_large(capacity, need) ? 0 : for_entries);
  if (need <= target / 8) return static_cast<std::uint32_t>(target);

  // Space for a whole number of such entries, rounded so that similar ones can reuse the slot.
  const std::uint64_t overhead = bytes_needed({0, first_link});
  const std::uint64_t usable = bitmap_offset(static_cast<std::uint32_t>(target)) - overhead;
  const std::uint64_t bytes =
      allocation_for(overhead + std::max<std::uint64_t>(1, usable / need) * need);
  return static_cast<std::uint32_t>(
      round_up(bytes, std::max(page_bytes, std::bit_floor(bytes) / 64)));
}

/// The largest size for a new segment of small entries.
inline std::uint32_t segment_ceiling(std::uint64_t capacity, const Usage& usage) noexcept {
  const std::uint32_t full = full_segment_bytes(capacity);
  if (usage.stranded_bytes < capacity / 16) return full;
  // Small enough that every slot can be stranded, and large enough that a backlog can still use the
  // rest of the capacity.
  const std::uint64_t budget = capacity + capacity / 2;
  const std::uint64_t share = (budget - std::min(budget, usage.stranded_bytes)) / max_live_segments;
  const std::uint64_t for_backlog =
      (capacity - std::min(capacity, usage.live_bytes)) /
      (max_live_segments + 1 - std::min(max_live_segments, usage.segments));
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(
      std::bit_floor(std::max(share, for_backlog)), min_segment_bytes, full));
}

/// How far the live segments may exceed the capacity when none can retire.
inline std::uint64_t stranded_allowance(std::uint64_t capacity, const Usage& usage) noexcept {
  return std::min(usage.stranded_bytes, capacity / 2);
}

/// A smaller tail is not worth sealing to free its bytes.
inline constexpr std::uint32_t least_worth_sealing = 32U << 10;

/// Why a segment is wanted, which decides how much may go with it.
enum class Reason : std::uint8_t {
  tidying,   // Only what is trimmed or deleted, and has nothing pending.
  emptied,   // What is trimmed or deleted, pending or not.
  no_space,  // Also what is consumed, if the policy allows.
  capacity,  // Whatever the policy allows.
};

/// Whether a sealed segment may retire. The two predicates are called only if they matter.
template <class HasPending, class IsConsumed>
bool may_retire(Reason reason, Policy policy, bool has_entries, HasPending has_pending,
                IsConsumed is_consumed) {
  if (!has_entries)
    return reason == Reason::capacity || reason == Reason::emptied || !has_pending();
  if (reason == Reason::tidying || reason == Reason::emptied) return false;
  if (policy == Policy::drop_oldest && reason == Reason::capacity) return true;
  return policy != Policy::keep_all && is_consumed();
}

/// The sizes for a new segment whose first records are known.
struct SegmentPlan {
  std::uint32_t planned = 0;
  std::uint32_t needed = 0;  // The least that holds those records.
};

/// What `count` records of `bytes` in all take in a segment, with their index entries.
inline std::uint32_t indexed_bytes(std::uint32_t count, std::uint32_t bytes) noexcept {
  return bytes + count * std::uint32_t{sizeof(IndexEntry)};
}

/// For records whose indexed_bytes() are `bytes`.
inline SegmentPlan plan_next_segment(std::uint64_t capacity, bool is_prefaulted, const Usage& usage,
                                     std::uint32_t bytes) noexcept {
  return {plan_segment_bytes(capacity, segment_ceiling(capacity, usage),
                             is_prefaulted ? capacity : usage.kept_bytes, bytes),
          static_cast<std::uint32_t>(allocation_for(bytes_needed({0, first_link + bytes})))};
}

/// Whether one more live segment of `bytes` keeps a log within `limit`.
inline bool has_room_within(std::uint64_t limit, const Usage& usage, std::uint32_t bytes) noexcept {
  return usage.segments < max_live_segments && usage.live_bytes + bytes <= limit;
}

/// Whether an idle segment of `allocated` bytes can serve as the planned one.
inline bool is_reusable(std::uint32_t allocated, std::uint64_t capacity, const Usage& usage,
                        SegmentPlan plan) noexcept {
  const std::uint64_t left = capacity - std::min(capacity, usage.live_bytes);
  // Among entries of mixed sizes it is mostly a large one that opens a segment. Such a log keeps
  // its largest segments, instead of freeing and allocating one at nearly every change.
  const bool may_be_mixed = plan.needed >= 2 * min_segment_bytes && usage.stranded_bytes == 0;
  const std::uint64_t most = std::uint64_t{may_be_mixed ? 16U : 4U} * plan.planned;
  return allocated >= std::max(plan.needed, plan.planned / 2) &&
         allocated <= std::clamp<std::uint64_t>(left, plan.planned, most);
}

/// A segment for several large entries stays whole while any of them is pinned or the newest. So it
/// is planned as if the free space were the capacity, where that is less.
inline std::uint32_t fit_to_free_space(std::uint64_t capacity, std::uint64_t free_bytes,
                                       SegmentPlan plan) noexcept {
  if (free_bytes >= capacity) return plan.planned;
  return std::min(plan.planned, plan_segment_bytes(free_bytes, full_segment_bytes(capacity),
                                                   capacity, plan.needed));
}

/// Memory beyond the capacity that pins and acquired slots may hold before writers are refused.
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

}  // namespace shmq::format
