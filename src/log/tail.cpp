#include "log/tail.hpp"

#include <algorithm>

#include "log/column.hpp"

namespace shmq::log {

using format::Progress;

Outcome choose_id(Id last, std::uint32_t count, const AddOptions& options,
                  std::uint64_t now_ms) noexcept {
  const std::optional<Id> next = last.next();
  if (!next) return {last, Status::ids_exhausted};
  if (options.id ? *options.id < *next : options.ms && *options.ms < next->ms) {
    return {last, Status::id_too_small};
  }
  const Id first = options.id.value_or(std::max(*next, Id{options.ms.value_or(now_ms), 0}));
  if (advance(first, count - 1) < first) return {last, Status::ids_exhausted};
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

std::uint64_t digest_records(Segment segment, std::uint32_t offset, std::uint32_t count) {
  std::uint64_t content = 0;
  for (; count > 0; --count) {
    const format::RecordHeader& header = segment.record_header(offset);
    offset += format::record_bytes(format::RecordSize::get32(header.size));
    if (offset > segment.room() - sizeof header && (count > 1 || offset > segment.room())) {
      segment.log().fail_corrupt("a record was overwritten while private");
    }
    content = format::digest_record(content, header);
  }
  return content;
}

void sign(Segment segment, std::uint32_t offset, std::uint64_t content,
          Position position) noexcept {
  format::RecordHeader& header = segment.record_header(offset);
  header.checksum =
      format::batch_checksum(segment.log().header().identity.file, content, position, header.id);
}

}  // namespace shmq::log
