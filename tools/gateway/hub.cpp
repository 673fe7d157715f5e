#include "gateway/hub.hpp"

#include <algorithm>

#include "gateway/client.hpp"

namespace shmq::gateway {
namespace {

constexpr std::size_t cached_keys = 4096;
constexpr Duration tidying_interval = std::chrono::seconds(5);

}  // namespace

Hub::Hub(const Store& store, Settings chosen, EventLoop& loop)
    : settings(std::move(chosen)),
      keys(store, cached_keys),
      undelivered(keys, settings.notify),
      room(store, loop),
      loop_(loop) {}

void Hub::account(Client& client) {
  client.recount_memory();
  while (buffer_bytes > settings.limits.buffers) {
    const auto by_memory = [](const auto& entry) { return entry.second->counted_memory(); };
    Client& largest = *std::ranges::max_element(clients, {}, by_memory)->second;
    complain("dropped client " + std::to_string(largest.id) +
             ", the largest when all clients' buffers passed --max-buffers");
    ++statistics.closed_at_limit;
    largest.drop();
  }
}

void Hub::on_alarm() {
  undelivered.on_alarm();
  room.on_alarm();
  if (Clock::now() >= next_tidying_) {
    tidy();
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
  for (const auto& [id, client] : clients) client->drop_if_stalled();
}

}  // namespace shmq::gateway
