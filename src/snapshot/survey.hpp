// What a saver must learn about a stream before the cut.
//
// Acks and removals by ID do not look for a cut, and leave no trace of when they happened. So the
// saver first notes each group's place and pending entries, and which entries have been removed.
// An entry that it finds gone had gone before the cut, so whatever its consumer did with it is in
// the snapshot. One that goes between the survey and the cut is saved although it has gone.
#pragma once

#include <vector>

#include "group/view.hpp"
#include "snapshot/records.hpp"
#include "snapshot/spill.hpp"

namespace shmq::snapshot {

struct GroupSurvey {
  log::GroupIndex index = 0;
  std::uint64_t incarnation = 0;
  format::Cursor cursor;
  GroupPlace place;    // The saver fills in `group` and `passed`.
  Spill::Run pending;  // The values are encoded delivery states.
};

struct StreamSurvey {
  std::vector<GroupSurvey> groups;
  Spill::Run removed;
  Id max_removed_id;
};

/// May throw Errc::stream_deleted.
StreamSurvey survey_stream(Log& log, Spill& spill);

/// Describes a group that was created after the survey. The group is saved at the place to which
/// it was last set. Throws Errc::no_such_group.
GroupSurvey survey_late_group(const group::View& view);

}  // namespace shmq::snapshot
