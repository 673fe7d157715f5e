#include "pubsub/broker.hpp"

#include "pubsub/router.hpp"

namespace shmq::pubsub {

struct Broker::Open {
  explicit Open(peers::Peer& peer) : registry(peer) {}

  Registry registry;
  OpenInboxes inboxes;
};

Broker::Broker(peers::Peer& peer) noexcept : peer_(peer) {}

Broker::~Broker() {
  routers_.clear();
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

template <class Use>
[[gnu::always_inline]] inline auto Broker::with_router(Use use) {
  const os::Pool<Router>::Loan loan(routers_);
  std::shared_ptr<Router>& router = loan.object();
  if (!router) [[unlikely]]
    router = std::make_shared<Router>(open().registry, open().inboxes);
  try {
    return use(*router);
  } catch (...) {
    router.reset();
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
