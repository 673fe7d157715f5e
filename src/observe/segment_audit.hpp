// Going through every record of one segment, and on past those that are damaged.
#pragma once

#include "observe/log_file.hpp"

namespace shmq::observe {

struct GoodRecord {
  Record record;
  std::uint32_t index = 0;
};

struct SegmentRules {
  bool is_sealed = false;
  bool count_is_known = false;  // Otherwise the links say where the segment ends.
  bool has_checksums = false;
  /// Set after a reboot: the segment's index means nothing, and it may end anywhere from here up.
  std::optional<Position> unsynced_from{};
};

struct SegmentAudit {
  std::vector<GoodRecord> good;
  std::uint32_t count = 0;  // Records, including damaged ones.
  format::Link last_link = format::link_empty;
  std::string fault;  // The first that was found.
};

SegmentAudit audit_segment(const LogFile& log, const Span& segment, const SegmentRules& rules);

}  // namespace shmq::observe
