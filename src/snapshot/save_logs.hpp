// Copying a stream or a list as it was at the cut, while others go on using it: see log/cut.hpp.
#pragma once

#include "log/cut.hpp"
#include "snapshot/file.hpp"
#include "snapshot/survey.hpp"

namespace shmq::snapshot {

/// The log has been opened by the name that is kept for the saver, which no rename or deletion
/// takes. `survey` is null for a list, and for a stream that was created after the survey. Throws
/// CutLost.
void save_log(Log& log, const log::CutMark& mark, const StreamSurvey* survey, const Spill& spill,
              Writer& out);

}  // namespace shmq::snapshot
