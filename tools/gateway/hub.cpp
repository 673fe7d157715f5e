#include "gateway/hub.hpp"

namespace shmq::gateway {
namespace {

constexpr std::size_t cached_keys = 4096;
constexpr Duration tidying_interval = std::chrono::seconds(5);

}  // namespace

Hub::Hub(const Store& store, Settings chosen, std::span<const OwnCommand> own_commands,
         EventLoop& loop)
    : settings(std::move(chosen)),
      command_table(own_commands),
      keys(store, cached_keys),
      undelivered(keys, settings.notify),
      room(store, loop),
      loop_(loop) {}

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
}

}  // namespace shmq::gateway
