// Trimming. It commits by raising `head`, one CAS. Retiring the segments below it and freeing their
// pages is housekeeping, which the next writer to open a segment does if the trimmer dies.
#pragma once

#include <cstdint>

#include <shmq/id.hpp>

#include "log/log.hpp"

namespace shmq::log {

/// A head that leaves at most `max_length` of the present entries.
Position head_for_length(Log& log, std::uint64_t max_length);
/// A head that leaves the entries from `min_id` up.
Position head_for_id(Log& log, Id min_id);

/// Returns the head before.
Position raise_head(Log& log, Position head);

/// Raises the head, frees what that allows, and returns how many entries went.
std::uint64_t trim(Log& log, Position head);

/// How many entries the stream holds from this position up.
std::uint64_t length_from(Log& log, Position position);

}  // namespace shmq::log
