#include "format/checksum.hpp"

#include <array>

#include "format/hash.hpp"

namespace shmq::format {
namespace {

std::uint32_t checksum_of(const std::array<std::uint64_t, 5>& words) noexcept {
  return static_cast<std::uint32_t>(hash(std::as_bytes(std::span(words))));
}

}  // namespace

std::uint64_t digest_record(std::uint64_t content, const RecordHeader& header) noexcept {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;  // So that the order counts.
  const std::span body(reinterpret_cast<const std::byte*>(&header + 1),
                       RecordSize::get(header.size));
  return (content + header.size) * odd + hash(body);
}

std::uint32_t batch_checksum(std::uint64_t file, std::uint64_t content, Position position,
                             Id id) noexcept {
  return checksum_of({file, position, id.ms, id.seq, content});
}

std::uint32_t segment_checksum(std::uint64_t file, Sequence sequence, Position first,
                               Id base) noexcept {
  return checksum_of({~file, first, base.ms, base.seq, sequence});
}

}  // namespace shmq::format
