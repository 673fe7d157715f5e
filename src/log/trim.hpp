// Trimming. It commits by raising `head`, one CAS. Retiring the segments below it and freeing their
// pages is housekeeping, which the next writer to open a segment does if the trimmer dies.
#pragma once

#include <cstdint>

#include <shmq/id.hpp>

#include "log/length.hpp"

namespace shmq::log {

/// A head that leaves at most `max_length` of the present entries.
Position head_for_length(Log& log, std::uint64_t max_length);
/// A head that leaves the entries from `min_id` up.
Position head_for_id(Log& log, Id min_id);

/// The head that these options ask for, whatever their References.
Position head_for(Log& log, const TrimOptions& options);

/// Raises the head, and returns its earlier value.
Position raise_head(Log& log, Position head);

/// Raises the head, and returns how many entries went.
std::uint64_t trim(Log& log, Position head);

/// After a commit: gives back the memory of segments that have no entries left.
void free_emptied(Log& log) noexcept;

}  // namespace shmq::log
