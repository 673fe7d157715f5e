// Where a log's memory is, and whether its next add would be refused. The observer cannot try an
// add, so it follows a writer's steps on its own copies, with the rules in format/sizing.hpp.
#pragma once

#include <span>

#include "observe/log_file.hpp"

namespace shmq::observe {

/// What is left in one live segment.
struct Contents {
  std::uint64_t entries = 0;  // Neither trimmed, deleted nor popped.
  std::uint64_t pending = 0;  // Summed over the groups.
  bool is_read = false;       // There is a group, and every group has read to the segment's end.
};

/// Fills in the view's figures of memory, its refusal and, with Detail::segments, its segments.
/// `contents` goes with `ring.segments`. It leaves Refusal::no_space to judge_space().
void describe_room(const ObservedStore& observed, const LogFile& log, const Ring& ring,
                   std::span<const Contents> contents, Detail detail, KeyView& view);

/// What a writer could get from the file system: its free space, and what these logs can give up.
std::uint64_t available_bytes(const ObservedStore& observed, std::span<const KeyView> logs);

/// Gives Refusal::no_space to those of `views` that need more than is available. `logs` has all
/// of the store's logs, and may be the same span as `views`.
void judge_space(const ObservedStore& observed, std::span<const KeyView> logs,
                 std::span<KeyView> views);

}  // namespace shmq::observe
