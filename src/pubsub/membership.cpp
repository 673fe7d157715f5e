#include "pubsub/membership.hpp"

#include "log/recycler.hpp"
#include "log/trim.hpp"

namespace shmq::pubsub {
namespace {

constexpr std::uint64_t worth_freeing_bytes = std::uint64_t{256} << 10;

}  // namespace

void Tidier::trim_to(Log& inbox, const log::Place& place) {
  log::raise_head(inbox, place.position);
  sequence_ = place.segment.ref().sequence;
  has_trimmed_ = true;
}

void Tidier::rest(Log& inbox) noexcept {
  if (!std::exchange(has_trimmed_, false)) return;
  inbox.peer().do_housekeeping([&] {
    log::Pin pin(inbox);
    const log::Tail tail = log::find_tail(pin);
    if (log::measure(tail).live_bytes - tail.segment.allocated() > worth_freeing_bytes) {
      log::free_emptied(inbox);
    }
  });
}

}  // namespace shmq::pubsub
