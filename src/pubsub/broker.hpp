// Pub/sub as one process sees it. Nothing is opened or created until it is first used.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/subscriber.hpp>

#include "os/pool.hpp"
#include "peers/peer.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::pubsub {

class Registry;
class Router;

/// Thread-safe and lock-free. shmq::Store documents the calls.
class Broker : boost::noncopyable {
 public:
  explicit Broker(peers::Peer& peer) noexcept;
  ~Broker();

  Registry& registry();

  std::size_t publish(std::string_view channel, std::string_view payload,
                      const HandOver* hand_over = nullptr);
  std::vector<std::string> channels(std::optional<std::string_view> pattern);
  std::size_t subscriber_count(std::string_view channel);
  std::size_t pattern_count();

 private:
  struct Open;

  Open& open();
  template <class Use>
  auto with_router(Use use);

  peers::Peer& peer_;
  std::atomic<Open*> open_{nullptr};
  os::Pool<Router> routers_;
};

}  // namespace shmq::pubsub
