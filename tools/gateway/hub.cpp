#include "gateway/hub.hpp"

#include <malloc.h>

#include <algorithm>
#include <filesystem>

namespace shmq::gateway {
namespace {

constexpr std::size_t cached_keys = 4096;
constexpr Duration tidying_interval = std::chrono::seconds(5);

// As much as a client may leave unread, so that other processes' bursts and large messages fit.
// Like the library's default, it keeps to a sixteenth of the file system.
std::optional<std::uint64_t> buffer_for_subscribers(const Store& store, const Limits& limits) {
  constexpr std::uint64_t by_default = std::uint64_t{8} << 20;
  const std::uint64_t bytes = std::min({std::uint64_t{limits.output}, std::uint64_t{1} << 30,
                                        std::filesystem::space(store.path()).capacity / 16});
  return bytes > by_default ? std::optional(bytes) : std::nullopt;
}

}  // namespace

Hub::Hub(const Store& store, Settings chosen, std::span<const OwnCommand> own_commands,
         EventLoop& loop)
    : settings(std::move(chosen)),
      command_table(own_commands),
      keys(store, cached_keys),
      undelivered(keys, settings.notify),
      room(keys, loop),
      syncer(store, loop),
      subscriber_options{buffer_for_subscribers(store, settings.limits)},
      hand_over([this](std::uint32_t number, const Publication& message) {
        const auto found = subscribers.find(number);
        return found != subscribers.end() && found->second->take_message(message);
      }),
      loop_(loop) {
  // Buffers for large values come and go with each request. Getting their pages from the kernel
  // each time would cost more than filling them, so freed memory goes back only in tidy().
  ::mallopt(M_MMAP_THRESHOLD, 16 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

void Hub::on_alarm(const std::function<void()>& drop_stalled_clients) {
  undelivered.on_alarm();
  room.on_alarm();
  if (Clock::now() >= next_tidying_) {
    tidy();
    drop_stalled_clients();
    next_tidying_ = Clock::now() + tidying_interval;
  }
  room.serve_due();
  loop_.set_alarm(next_tidying_);
  schedule_returns();
}

void Hub::complain(const std::string& line) {
  if (Clock::now() < next_complaint_) return;
  next_complaint_ = Clock::now() + std::chrono::seconds(1);
  settings.notify(line);
}

void Hub::tidy() {
  try {
    static_cast<void>(keys.store().keys().exists(""));
  } catch (const Error& error) {
    if (error.code() == Errc::removed) throw;
  }
  keys.forget_unneeded();
  ::malloc_trim(0);
}

}  // namespace shmq::gateway
