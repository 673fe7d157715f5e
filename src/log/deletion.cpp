#include "log/deletion.hpp"

#include <bit>
#include <cstring>

namespace shmq::log {
namespace {

using format::DeletionsUnderWay;

constexpr auto one_under_way = static_cast<std::uint32_t>(DeletionsUnderWay::put(1));

std::uint64_t bitmap_word(const Segment& segment, std::uint32_t index) {
  return segment.bitmap()[index / 64].load(seq_cst);  // SYNC(deletion)
}

void adjust_deletions(const Segment& segment, std::uint32_t change) {
  auto& word = segment.slot().deletions;
  std::uint32_t seen = word.load(seq_cst);  // SYNC(deletion)
  while (DeletionsUnderWay::get(seen) != DeletionsUnderWay::max &&
         !word.compare_exchange(seen, seen + change, seq_cst)) {
  }
}

}  // namespace

bool delete_entry(const Segment& segment, std::uint32_t index) {
  if (segment.is_deleted(index)) return false;
  // SYNC(hole). Rounded, so that a run of deletions seldom writes to this busy cache line.
  segment.log().header().holes_end.raise(format::round_up(segment.first() + index + 1, 256));
  adjust_deletions(segment, one_under_way);
  const std::uint64_t bit = std::uint64_t{1} << (index % 64);
  // The commit. SYNC(deletion), SYNC(wake).
  const bool ours = (segment.bitmap()[index / 64].fetch_or(bit, seq_cst) & bit) == 0;
  adjust_deletions(segment, (ours ? 1U : 0U) - one_under_way);
  return ours;
}

std::uint32_t count_deleted(const Segment& segment, std::uint32_t from, std::uint32_t to) {
  if (!segment.may_have_deletions()) return 0;
  to = std::min(to, bitmap_bits(segment));
  std::uint32_t count = 0;
  while (from < to) {
    const std::uint32_t bits = std::min(64 - from % 64, to - from);
    const std::uint64_t wanted = bitmap_word(segment, from) >> (from % 64) << (64 - bits);
    count += static_cast<std::uint32_t>(std::popcount(wanted));
    from += bits;
  }
  return count;
}

std::uint32_t skip_deleted(const Segment& segment, std::uint32_t index) {
  while (index < bitmap_bits(segment)) {
    const auto run =
        static_cast<std::uint32_t>(std::countr_one(bitmap_word(segment, index) >> (index % 64)));
    if (run < 64 - index % 64) return index + run;
    index += run;
  }
  segment.log().fail_corrupt("more entries are deleted than exist");
}

std::uint32_t skip_deleted_back(const Segment& segment, std::uint32_t index) {
  while (index > 0) {
    const std::uint32_t bits = (index - 1) % 64 + 1;
    const auto run =
        static_cast<std::uint32_t>(std::countl_one(bitmap_word(segment, index - 1) << (64 - bits)));
    index -= run;
    if (run < bits) break;
  }
  return index;
}

void blank_bitmap(const Segment& segment) noexcept {
  if (!segment.may_have_deletions()) return;
  std::memset(static_cast<void*>(segment.bitmap()), 0, bitmap_bits(segment) / 8);
  segment.slot().deletions.store(0, release);  // SYNC(reuse)
}

}  // namespace shmq::log
