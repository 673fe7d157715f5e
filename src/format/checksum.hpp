// The checksums of a log on a disk. Only recovery and the observer read them.
//
// A batch has one, in its first record, so that it is whole or absent after a power loss too. It
// covers the file's identity and the position, because reused memory holds old, valid records.
#pragma once

#include <array>

#include "format/hash.hpp"
#include "format/segment.hpp"
#include "format/stream_file.hpp"

namespace shmq::format {

/// Takes one more record into the digest of a batch's content, which starts at zero.
inline std::uint64_t digest_record(std::uint64_t content, const RecordHeader& header) noexcept {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;  // So that the order counts.
  const std::span body(reinterpret_cast<const std::byte*>(&header + 1),
                       RecordSize::get(header.size));
  return (content + header.size) * odd + hash(body);
}

inline std::uint32_t checksum_of(const std::array<std::uint64_t, 5>& words) noexcept {
  return static_cast<std::uint32_t>(hash(std::as_bytes(std::span(words))));
}

inline std::uint32_t batch_checksum(std::uint64_t file, std::uint64_t content, Position position,
                                    Id id) noexcept {
  return checksum_of({file, position, id.ms, id.seq, content});
}

inline std::uint32_t segment_checksum(std::uint64_t file, Sequence sequence, Position first,
                                      Id base) noexcept {
  return checksum_of({~file, first, base.ms, base.seq, sequence});
}

}  // namespace shmq::format
