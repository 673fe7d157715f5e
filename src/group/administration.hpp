// Creating, moving and destroying groups, under the stream's administration lock. Finding a group,
// adding, reading, acknowledging and claiming never wait for that lock.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/options.hpp>

#include "group/view.hpp"

namespace shmq::group {

std::optional<View> find_group(Log& log, std::string_view name);
/// Returns the names in sorted order.
std::vector<std::string> group_names(Log& log);

/// Skips zero, and always changes parity.
constexpr format::Epoch next_epoch(format::Epoch epoch) noexcept {
  return epoch == format::EpochBits::max ? 2 : epoch + 1;
}

/// Where a group's cursor is put. The parity of `epoch` differs from that of the old cursor's.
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
/// The caller holds the lock. Returns false if the cursor has changed since it was read.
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
/// uses. After it, the group's first user finishes the version bump.
Creation create_group(Log& log, std::string_view name, const Placement& placement);

/// Commits with the CAS on the cursor. After it, the group's next user finishes the version bump.
void move_group(const View& group, const Placement& placement);

/// Commits with the store to the group's entry. If it then dies, sleepers notice at their tick.
bool destroy_group(Log& log, std::string_view name);

}  // namespace shmq::group
