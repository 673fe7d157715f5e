// Checking every invariant of one log, and finding out what of it can be saved.
//
// In a log that awaits recovery, only what recovery would refuse is a fault: see
// durability/intact_segments.hpp.
#pragma once

#include <functional>

#include "observe/groups.hpp"

namespace shmq::observe {

/// A group as a repair should make it again.
struct GroupRescue {
  GroupImage image;
  Position next = 0;  // Behind the cursor, if the delivery states cannot be trusted.
  std::vector<PendingDelivery> pending;
};

struct Audit {
  std::vector<std::string> faults;
  std::uint64_t good = 0;  // Entries or elements, not counting those that are gone.
  std::uint64_t lost = 0;
  bool more_is_lost = false;  // An unknown number of entries after `last_id`.
  bool segments_are_lost = false;
  bool settings_are_lost = false;
  std::uint32_t lost_groups = 0;
  std::vector<GroupRescue> groups;
  Id last_id;
};

struct Rescued {
  Position position = 0;
  Entry entry;
  bool is_left = false;
};

/// Hands each good entry to `rescue`, oldest first. A log in use allows no `rescue`.
Audit audit_log(const ObservedStore& observed, LogFile& log,
                const std::function<void(const Rescued&)>& rescue = {});

}  // namespace shmq::observe
