#include "peers/wait.hpp"

#include <utility>

#include "os/wait_hook.hpp"

namespace shmq::peers {
namespace {

os::Instant later(os::Instant start, Duration duration) {
  return duration >= os::Instant::max() - start ? os::Instant::max() : start + duration;
}

bool sleep(Peer& peer, Awaited& awaited, os::Instant deadline, const std::stop_token& stop) {
  Sleeper sleeper(peer);
  const std::stop_callback on_stop(stop, [&sleeper] { sleeper.interrupt(); });
  for (;;) {
    const os::Instant hook_due = later(os::now(), os::ask_wait_hook());
    awaited.enlist(sleeper.arm());
    const os::Instant tick = std::min(awaited.tick(), hook_due);
    if (awaited.attempt()) return true;
    if (stop.stop_requested()) return false;
    awaited.rest();
    sleeper.sleep_until(std::min(tick, deadline));
    if (awaited.attempt()) return true;
    if (stop.stop_requested() || os::now() >= deadline) return false;
  }
}

}  // namespace

bool Awaited::keep_trying() {
  for (int beat = 0; beat < beats_per_stretch; ++beat) {
    os::relax();
    if (beat % 8 == 7 && attempt()) return true;
  }
  return false;
}

void Pacer::found(std::size_t entries, bool has_caught_up) noexcept {
  constexpr Duration gap_per_entry{128};
  constexpr std::size_t most = 32;
  run_ += entries;
  if (has_caught_up)
    not_before_ = os::now() + gap_per_entry * std::min(std::exchange(run_, 0), most);
}

void Pacer::wait() noexcept {
  for (int beat = 0; beat < 256 && os::now() < not_before_; ++beat) os::relax();
  not_before_ = {};
}

bool await(Peer& peer, Awaited& awaited, Duration block, Duration spin,
           const std::stop_token& stop) {
  if (block <= Duration::zero()) return false;
  os::Instant now = os::now();
  const os::Instant deadline = later(now, block);
  const os::Instant spin_end = later(now, std::clamp(spin, Duration::zero(), block));
  for (os::Instant hook_due = now; now < spin_end && !stop.stop_requested(); now = os::now()) {
    if (now >= hook_due) hook_due = later(now, os::ask_wait_hook());
    if (awaited.keep_trying()) return true;
    awaited.tick();
  }
  if (now >= deadline || stop.stop_requested()) return false;

  // It runs after the Sleeper in sleep() has gone, and so sees all that a counted ring stood for.
  const os::Finally pass_on{[&] { awaited.pass_on(); }};
  return sleep(peer, awaited, deadline, stop);
}

}  // namespace shmq::peers
