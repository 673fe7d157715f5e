#include "gateway/new_key_watcher.hpp"

#include <sys/inotify.h>

#include <algorithm>
#include <array>

namespace shmq::gateway {
namespace {

constexpr Duration shortest_pause = std::chrono::milliseconds(10);
constexpr Duration longest_pause = std::chrono::minutes(1);
constexpr int rest_per_look = 10;

}  // namespace

void NewKeyWatcher::start() {
  if (watch_ >= 0) return;
  if (!inotify_.is_open()) {
    inotify_ = common::Descriptor(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    if (inotify_.is_open()) loop_.watch(inotify_.get(), [this] { on_event(); });
  }
  watch_ = ::inotify_add_watch(inotify_.get(), folder_.c_str(), IN_CREATE | IN_MOVED_TO);
  pause_ = shortest_pause;
  look_by(Clock::now() + pause_);  // For a file that came before the watch.
}

void NewKeyWatcher::stop() noexcept {
  if (watch_ >= 0) ::inotify_rm_watch(inotify_.get(), std::exchange(watch_, -1));
  next_look_ = Instant::max();
}

void NewKeyWatcher::looked(Instant began) {
  const Instant now = Clock::now();
  rested_at_ = now + rest_per_look * (now - began);
  next_look_ = Instant::max();
  look_by(now + pause_);
  if (watch_ >= 0) pause_ = std::min(4 * pause_, longest_pause);
}

void NewKeyWatcher::on_event() {
  std::array<char, 4096> events{};
  while (::read(inotify_.get(), events.data(), events.size()) > 0) {
  }
  if (watch_ < 0) return;
  pause_ = shortest_pause;
  look_by(Clock::now());
}

void NewKeyWatcher::look_by(Instant time) {
  next_look_ = std::min(next_look_, std::max(time, rested_at_));
  loop_.set_alarm(next_look_);
}

}  // namespace shmq::gateway
