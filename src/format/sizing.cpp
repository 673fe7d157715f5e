#include "format/sizing.hpp"

#include <bit>

namespace shmq::format {
namespace {

constexpr std::uint64_t kib = 1024;

}  // namespace

std::uint32_t full_segment_bytes(std::uint64_t capacity) noexcept {
  const std::uint64_t share = std::max(capacity / 256, std::min(capacity / 16, 256 * kib));
  return static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(std::bit_floor(share), min_segment_bytes, max_segment_bytes));
}

std::uint32_t plan_segment_bytes(std::uint64_t capacity, std::uint32_t ceiling, std::uint64_t kept,
                                 std::uint32_t need) noexcept {
  const std::uint64_t for_stream =
      std::min<std::uint64_t>(ceiling, std::max(16 * kib, std::bit_floor(kept / 4)));
  // Under a lowered ceiling, a batch with one stranded entry must not keep other batches too.
  const std::uint64_t per_segment = ceiling < full_segment_bytes(capacity) ? 1 : 4;
  const std::uint64_t for_entries =
      std::min({std::bit_ceil(per_segment * need), std::bit_floor(capacity / 8),
                std::uint64_t{max_segment_bytes}});
  const std::uint64_t target = std::max(for_stream, for_entries);
  if (need <= target / 8) return static_cast<std::uint32_t>(target);

  // Room for a whole number of such entries, rounded so that similar ones can reuse the slot.
  const std::uint64_t overhead = bytes_needed({0, first_link});
  const std::uint64_t usable = bitmap_offset(static_cast<std::uint32_t>(target)) - overhead;
  const std::uint64_t bytes =
      allocation_for(overhead + std::max<std::uint64_t>(1, usable / need) * need);
  return static_cast<std::uint32_t>(
      round_up(bytes, std::max(page_bytes, std::bit_floor(bytes) / 64)));
}

std::uint32_t segment_ceiling(std::uint64_t capacity, const Usage& usage) noexcept {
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

}  // namespace shmq::format
