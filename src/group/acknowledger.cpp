#include "group/acknowledger.hpp"

namespace shmq::group {

bool Acknowledger::find(Id id) {
  walker_.seek(id);
  placed_ = true;
  return steps_over(id);
}

// SYNC(wake): of two consumers that finish a segment together, at least one sees it finished.
void Acknowledger::announce_if_consumed() const {
  const log::Segment& segment = walker_.segment();
  if (segment.ref().sequence < log::tail_ref(group_.log()).sequence && group_.exists() &&
      has_consumed(group_, segment)) {
    log::announce_room(group_.log());
  }
}

}  // namespace shmq::group
