#include "log/wait.hpp"

#include <algorithm>

namespace shmq::log {
namespace {

os::Instant later(os::Instant start, Duration duration) {
  return duration >= os::Instant::max() - start ? os::Instant::max() : start + duration;
}

// Each of these lasts a microsecond or two, the time between looks at the clock.

bool keep_trying(Awaited& awaited) {
  for (int beat = 0; beat < 64; ++beat) {
    os::relax();
    if (beat % 8 == 7 && awaited.attempt()) return true;
  }
  return false;
}

// Polling without a pause is slower: it takes the line back before the writer has finished with it.
void poll(const format::Shared<format::Link>& link) {
  const auto* const here = reinterpret_cast<const std::byte*>(&link);
  for (int beat = 0; beat < 64; ++beat) {
    if (link.load(format::relaxed) != format::link_empty) {  // attempt() reads it again.
      // The record most likely follows the link. Its next line can come while it is being checked.
      __builtin_prefetch(here + 64);
      __builtin_prefetch(here + 96);
      return;
    }
    os::relax();
  }
}

bool sleep(peers::Peer& peer, Awaited& awaited, os::Instant deadline, const std::stop_token& stop) {
  peers::Sleeper sleeper(peer);
  const std::stop_callback on_stop(stop, [&sleeper] { sleeper.interrupt(); });
  for (;;) {
    const os::Instant tick = awaited.tick();
    awaited.enlist(sleeper.arm());
    if (awaited.attempt()) return true;
    if (stop.stop_requested()) return false;
    awaited.rest();
    sleeper.sleep_until(std::min(tick, deadline));
    if (awaited.attempt()) return true;
    if (stop.stop_requested() || os::now() >= deadline) return false;
  }
}

}  // namespace

void Pacer::wait() noexcept {
  for (int beat = 0; beat < 128 && os::now() < not_before_; ++beat) os::relax();
  not_before_ = {};
}

bool await(peers::Peer& peer, Awaited& awaited, Duration block, Duration spin,
           const std::stop_token& stop) {
  if (block <= Duration::zero()) return false;
  os::Instant now = os::now();
  const os::Instant deadline = later(now, block);
  const os::Instant spin_end = later(now, std::clamp(spin, Duration::zero(), block));
  for (; now < spin_end && !stop.stop_requested(); now = os::now()) {
    const auto* const link = awaited.watch();
    if (link != nullptr) poll(*link);
    if (link != nullptr ? awaited.attempt() : keep_trying(awaited)) return true;
    awaited.tick();
  }
  if (now >= deadline || stop.stop_requested()) return false;

  // Outlives the Sleeper in sleep(): it must see everything that a counted ring stood for.
  struct PassOn {
    Awaited& awaited;
    ~PassOn() { awaited.pass_on(); }
  } const pass_on{awaited};
  return sleep(peer, awaited, deadline, stop);
}

}  // namespace shmq::log
