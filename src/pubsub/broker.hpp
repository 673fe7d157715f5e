// Pub/sub as one process sees it. Nothing is opened or created until it is first used.
//
// A router serves one thread at a time, and no thread may wait for another. So there are as many
// routers as threads have ever published at once, and each thread goes back to the one it had last.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/subscriber.hpp>

#include "peers/peer.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::pubsub {

class Registry;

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
  struct ThreadRouter;

  Open& open();
  ThreadRouter& take_router();
  template <class Use>
  auto with_router(Use use);

  peers::Peer& peer_;
  std::uint64_t serial_;  // Differs from that of every other Broker that this process has had.
  std::atomic<Open*> open_{nullptr};
  std::atomic<ThreadRouter*> routers_{nullptr};
};

}  // namespace shmq::pubsub
