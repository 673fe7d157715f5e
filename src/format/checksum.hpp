// The checksums of a log on a disk. Only recovery and the observer read them.
//
// A batch has one, in its first record, so that it is whole or absent after a power loss too. It
// covers the file's identity and the position, because reused memory holds old, valid records.
#pragma once

#include "format/segment.hpp"
#include "format/stream_file.hpp"

namespace shmq::format {

/// Takes one more record into the digest of a batch's content, which starts at zero.
std::uint64_t digest_record(std::uint64_t content, const RecordHeader& header) noexcept;

std::uint32_t batch_checksum(std::uint64_t file, std::uint64_t content, Position position,
                             Id id) noexcept;
std::uint32_t segment_checksum(std::uint64_t file, Sequence sequence, Position first,
                               Id base) noexcept;

}  // namespace shmq::format
