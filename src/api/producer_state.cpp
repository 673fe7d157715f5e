#include "api/producer_state.hpp"

namespace shmq::detail {

ProducerState::~ProducerState() {
  Log& log = pin_.log();
  if (tail_.limit.offset == 0 || !log.peer().is(owner_)) return;
  log.peer().do_housekeeping([this] {
    const Writer writer(*this);
    if (tail_.try_pin(writer.pin)) tail_.give_back_spare();
  });
}

void ProducerState::start_afresh() {
  tail_ = {};
  pin_.keep();
  owner_ = pin_.log().peer().id();
}

}  // namespace shmq::detail
