// Waiting on one log for anything but a read. source.hpp has the blocking read.
#pragma once

#include "api/state.hpp"
#include "log/wait_list.hpp"
#include "peers/wait.hpp"

namespace shmq::detail {

/// `attempt` returns true to end the wait. `enlist` leaves a ticket where the waker will find it.
template <class Attempt, class Enlist>
class StreamWait final : public peers::Awaited {
 public:
  StreamWait(const StreamState& stream, Attempt attempt, Enlist enlist)
      : stream_(stream), attempt_(attempt), enlist_(enlist) {}

  bool run(Duration block, Duration spin, const std::stop_token& stop) {
    return peers::await(stream_.store->peer, *this, block, spin, stop);
  }

 private:
  bool attempt() override {
    stream_.log->check_not_deleted();
    return attempt_();
  }
  os::Instant tick() override {
    stream_.check_usable();
    return stream_.log->next_tick();
  }
  void enlist(peers::Ticket ticket) override { enlist_(ticket); }

  const StreamState& stream_;
  Attempt attempt_;
  Enlist enlist_;
};

/// For a write that has found the log full. False if it stayed full, which counts as a refusal.
template <class Attempt>
[[gnu::noinline]] bool await_room(const StreamState& stream, Duration block,
                                  const std::stop_token& stop, Attempt attempt) {
  Log& log = *stream.log;
  const auto enlist = [&](peers::Ticket ticket) { log::enlist(log, log.front().for_room, ticket); };
  if (StreamWait(stream, attempt, enlist).run(block, default_spin, stop)) return true;
  log.count_refusal();
  return false;
}

}  // namespace shmq::detail
