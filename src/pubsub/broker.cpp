#include "pubsub/broker.hpp"

#include "pubsub/router.hpp"

namespace shmq::pubsub {

struct Broker::Open {
  explicit Open(peers::Peer& peer) : registry(peer) {}

  Registry registry;
  OpenInboxes inboxes;
};

struct alignas(64) Broker::ThreadRouter {
  // SYNC(router): one user of the router before the next.
  bool take() noexcept { return !busy.load(relaxed) && !busy.exchange(true, format::acquire); }
  void leave() noexcept { busy.store(false, format::release); }

  std::atomic<bool> busy{true};
  std::optional<Router> router;
  ThreadRouter* next = nullptr;
};

Broker::Broker(peers::Peer& peer) noexcept : peer_(peer), serial_(os::next_serial()) {}

Broker::~Broker() {
  for (ThreadRouter* next = routers_.load(relaxed); next != nullptr;) {  // No other thread is left.
    ThreadRouter* const router = std::exchange(next, next->next);
    // A busy router was in the middle of a change when another thread forked this process.
    if (router->take()) delete router;
  }
  delete open_.load(relaxed);
}

Broker::Open& Broker::open() {
  Open* known = open_.load(format::acquire);  // SYNC(router)
  if (known != nullptr) return *known;
  auto fresh = std::make_unique<Open>(peer_);
  if (!open_.compare_exchange_strong(known, fresh.get(), acq_rel)) return *known;
  return *fresh.release();
}

Registry& Broker::registry() { return open().registry; }

Broker::ThreadRouter& Broker::take_router() {
  for (auto* router = routers_.load(acquire); router != nullptr; router = router->next) {
    if (router->take()) return *router;
  }
  auto* const fresh = new ThreadRouter;
  while (!routers_.compare_exchange_weak(fresh->next, fresh, acq_rel)) {  // SYNC(router)
  }
  return *fresh;
}

template <class Use>
[[gnu::always_inline]] inline auto Broker::with_router(Use use) {
  struct Last {
    std::uint64_t serial = 0;
    ThreadRouter* router = nullptr;
  };
  static constinit thread_local Last last;
  if (last.router == nullptr || last.serial != serial_ || !last.router->take()) [[unlikely]]
    last = {serial_, &take_router()};
  ThreadRouter& router = *last.router;
  try {
    if (!router.router) [[unlikely]]
      router.router.emplace(open().registry, open().inboxes);
    auto result = use(*router.router);
    router.leave();
    return result;
  } catch (...) {
    router.router.reset();
    router.leave();
    throw;
  }
}

std::size_t Broker::publish(std::string_view channel, std::string_view payload,
                            const HandOver* hand_over) {
  if (channel.size() > limits::channel_bytes) [[unlikely]]
    check_name_size(channel);
  std::exception_ptr failure;
  const std::size_t deliveries = with_router(
      [&](Router& router) { return router.publish(channel, payload, hand_over, failure); });
  if (failure) [[unlikely]]
    std::rethrow_exception(failure);
  return deliveries;
}

std::vector<std::string> Broker::channels(std::optional<std::string_view> pattern) {
  if (pattern) check_name_size(*pattern);
  return with_router([&](Router& router) { return router.channels(pattern); });
}

std::size_t Broker::subscriber_count(std::string_view channel) {
  return with_router([&](Router& router) { return router.subscriber_count(channel); });
}

std::size_t Broker::pattern_count() {
  return with_router([](Router& router) { return router.pattern_count(); });
}

}  // namespace shmq::pubsub
