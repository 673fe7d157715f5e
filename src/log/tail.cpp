#include "log/tail.hpp"

#include <algorithm>

#include "log/column.hpp"

namespace shmq::log {

using format::Progress;

Outcome choose_id(Id last, std::uint32_t count, const AddOptions& options,
                  std::uint64_t now_ms) noexcept {
  const std::optional<Id> next = last.next();
  if (!next) return {last, Errc::ids_exhausted};
  if (options.id ? *options.id < *next : options.ms && *options.ms < next->ms) {
    return {last, Errc::id_too_small};
  }
  const Id first = options.id.value_or(std::max(*next, Id{options.ms.value_or(now_ms), 0}));
  if (advance(first, count - 1) < first) return {last, Errc::ids_exhausted};
  return {first};
}

// Columns grow towards the number of entries that the segment will end up with at this rate.
bool extend_columns(const Segment& segment, const Plot& plot) {
  const Progress before = Progress::decode(segment.header().taken.load(relaxed));  // An estimate.
  const Progress taken{before.count + plot.count, before.offset + plot.bytes};
  if (before.offset < format::first_link || before.offset > segment.room() ||
      !format::fits(taken, segment.room())) {
    return false;
  }
  if (taken.count <= segment.slot().cell_limit.load(acquire)) return true;  // SYNC(column)
  const std::uint64_t expected = std::uint64_t{taken.count} *
                                 format::bitmap_offset(segment.room()) /
                                 (format::bytes_needed(taken) - format::first_link);
  const std::uint64_t step = std::max<std::uint64_t>(std::uint64_t{4} * taken.count, 200);
  back_columns(segment, static_cast<std::uint32_t>(std::min(expected, step)));
  return true;
}

void give_back(Segment segment, Plot plot, std::uint32_t keep) noexcept {
  const Progress taken{plot.count_before + plot.count, plot.offset + plot.bytes};
  const Progress kept{keep == 0 ? plot.count_before : taken.count, plot.offset + keep};
  segment.header().taken.replace(taken.encode(), kept.encode(), release);  // SYNC(taken)
}

}  // namespace shmq::log
