#include "gateway/syncer.hpp"

#include <sys/eventfd.h>

#include "commands/session.hpp"

namespace shmq::gateway {

Syncer::Syncer(const Store& store, EventLoop& loop) : loop_(loop), next_(store), current_(store) {}

Syncer::~Syncer() {
  if (thread_.request_stop()) ::eventfd_write(begun_.get(), 1);
}

void Syncer::start() {
  begun_ = {::eventfd(0, EFD_CLOEXEC), "eventfd"};
  ended_ = {::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  loop_.watch(ended_.get(), [this] { end_round(); });
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

void Syncer::join(std::shared_ptr<SyncWaiter> client) {
  next_.clients.push_back(std::move(client));
  schedule();
}

void Syncer::abandon_clients() noexcept {
  next_.clients.clear();
  current_.clients.clear();
}

bool Syncer::sync_now() {
  next_.sync();
  return !next_.failure;
}

void Syncer::Round::sync() {
  try {
    files.sync();
  } catch (const std::exception& error) {
    failure = commands::failure_of(commands::Refusal{"ERR ", error.what()});
  }
}

void Syncer::schedule() {
  if (!std::exchange(is_busy_, true)) loop_.soon([this] { begin_round(); });
}

void Syncer::begin_round() {
  {
    const std::lock_guard lock(handing_over_);
    std::swap(current_, next_);
  }
  ++rounds_begun_;
  ::eventfd_write(begun_.get(), 1);
}

void Syncer::work(const std::stop_token& stop) {
  for (;;) {
    eventfd_t rounds = 0;
    if (::eventfd_read(begun_.get(), &rounds) != 0) continue;  // A signal.
    if (stop.stop_requested()) return;
    {
      const std::lock_guard lock(handing_over_);
      current_.sync();
    }
    ::eventfd_write(ended_.get(), 1);
  }
}

void Syncer::end_round() {
  eventfd_t rounds = 0;
  if (::eventfd_read(ended_.get(), &rounds) != 0) return;
  const std::lock_guard lock(handing_over_);
  for (const auto& client : current_.clients) client->on_synced(current_.failure);
  current_.clients.clear();
  current_.failure.reset();
  is_busy_ = false;
  if (!next_.clients.empty() || writes() != 0 || next_.failure) schedule();
}

}  // namespace shmq::gateway
