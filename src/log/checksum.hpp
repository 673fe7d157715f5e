// The checksums of a log on a disk. Only recovery and the observer read them.
//
// A batch has one, in its first record, so that it is whole or absent after a power loss too. It
// covers the file's identity and the position, because reused memory holds old, valid records.
#pragma once

#include "log/segment.hpp"

namespace shmq::log {

/// Takes one more record into the digest of a batch's content, which starts at zero.
std::uint64_t digest_record(std::uint64_t content, const format::RecordHeader& header) noexcept;
/// For `count` records that the caller has written side by side from `offset`.
std::uint64_t digest_records(Segment segment, std::uint32_t offset, std::uint32_t count);

/// Gives the batch at `offset`, which has its ID, the checksum for this position.
void sign(Segment segment, std::uint32_t offset, std::uint64_t content, Position position) noexcept;

std::uint32_t batch_checksum(std::uint64_t file, std::uint64_t content, Position position,
                             Id id) noexcept;
std::uint32_t segment_checksum(std::uint64_t file, Sequence sequence, Position first,
                               Id base) noexcept;

}  // namespace shmq::log
