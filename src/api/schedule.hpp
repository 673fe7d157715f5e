// A stream's scheduled entries. jobs/schedule.hpp has the protocol for each one.
//
// There is no daemon, so whoever reads the stream, or waits on it, delivers what is due. The
// stream's header has a hint that says when to look. SYNC(schedule): a scheduler commits and then
// lowers the hint, and a deliverer raises it and then looks for new entries, so one of the two
// accounts for each entry. While the stream has a schedule, the hint is never more than a second
// away, which covers a death between those steps.
#pragma once

#include "api/state.hpp"

namespace shmq::detail {

/// For a stream that has just been opened. Its hint is lost in a snapshot, and may be in a power
/// loss.
void look_for_schedule(Log& log);

}  // namespace shmq::detail
