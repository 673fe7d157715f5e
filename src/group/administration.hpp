// Creating, moving and destroying groups, under the stream's administration lock. Finding a group
// takes no lock, and nobody who adds, reads, acknowledges or claims ever waits for one.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/options.hpp>

#include "group/view.hpp"

namespace shmq::group {

std::optional<View> find_group(Log& log, std::string_view name);

/// Ordered.
std::vector<std::string> group_names(Log& log);

/// Skips zero, and always changes parity.
constexpr format::Epoch next_epoch(format::Epoch epoch) noexcept {
  return epoch == format::EpochBits::max ? 2 : epoch + 1;
}

/// Where a group is put. The epoch has the other parity than the cursor's.
struct EpochStart {
  format::Epoch epoch = 0;
  Position position = 0;
  Id after;
  Id delivered;
  std::uint64_t read_offset = format::no_read_offset;
  /// Whether the cursor stays at `position` even if the entry there has gone, so that the first
  /// read reports the gap. Otherwise View::cursor() moves it to the first entry that is left.
  bool keeps_gap = false;
};
/// For the holder of the lock. False if the cursor has changed since it was read.
bool start_epoch(format::GroupBlock& block, const Cursor& cursor, const EpochStart& start);

struct Placement {
  Start start;
  std::optional<std::uint64_t> entries_read{};
  bool only_forward = false;  // Whether to stay put unless `start.id` lies ahead.
};

struct Creation {
  View group;
  bool is_new = false;
};

/// Commits with the store to the group's entry. Dying before it leaves pages that the next group
/// uses; dying after it leaves a fence for the group's first user to finish.
Creation create_group(Log& log, std::string_view name, const Placement& placement);

/// Commits with the CAS on the cursor. Dying after it leaves the fence likewise.
void move_group(const View& group, const Placement& placement);

/// Commits with the store to the group's entry. Dying after it leaves sleepers to their tick.
bool destroy_group(Log& log, std::string_view name);

}  // namespace shmq::group
