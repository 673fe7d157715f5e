#include "log/checksum.hpp"

#include <array>

#include "format/hash.hpp"

namespace shmq::log {
namespace {

std::uint32_t checksum_of(const std::array<std::uint64_t, 5>& words) noexcept {
  return static_cast<std::uint32_t>(format::hash(std::as_bytes(std::span(words))));
}

}  // namespace

std::uint64_t digest_record(std::uint64_t content, const format::RecordHeader& header) noexcept {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;  // So that the order counts.
  const std::span body(reinterpret_cast<const std::byte*>(&header + 1),
                       format::RecordSize::get(header.size));
  return (content + header.size) * odd + format::hash(body);
}

std::uint64_t digest_records(Segment segment, std::uint32_t offset, std::uint32_t count) {
  std::uint64_t content = 0;
  for (; count > 0; --count) {
    const format::RecordHeader& header = segment.record_header(offset);
    offset += format::record_bytes(format::RecordSize::get32(header.size));
    if (offset > segment.room() - sizeof header && (count > 1 || offset > segment.room())) {
      segment.log().fail_corrupt("a record was overwritten while private");
    }
    content = digest_record(content, header);
  }
  return content;
}

void sign(Segment segment, std::uint32_t offset, std::uint64_t content,
          Position position) noexcept {
  format::RecordHeader& header = segment.record_header(offset);
  header.checksum =
      batch_checksum(segment.log().header().identity.file, content, position, header.id);
}

std::uint32_t batch_checksum(std::uint64_t file, std::uint64_t content, Position position,
                             Id id) noexcept {
  return checksum_of({file, position, id.ms, id.seq, content});
}

std::uint32_t segment_checksum(std::uint64_t file, Sequence sequence, Position first,
                               Id base) noexcept {
  return checksum_of({~file, first, base.ms, base.seq, sequence});
}

}  // namespace shmq::log
