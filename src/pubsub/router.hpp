// Publishing. A router follows the subscribers' journals into an index of its own, and appends a
// message to the inbox of each that matches. Each append is a commit: a publisher that dies has
// reached some subscribers and not the rest, and leaves nothing else behind.
//
// Asking whether a subscriber lives is a system call, so the answer stands for one probe period, a
// quarter of a second. Whoever finds one dead clears it away.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "os/cache.hpp"
#include "pubsub/index.hpp"

namespace shmq::pubsub {

/// The inboxes that a process has open, so that its routers share one mapping of each. Thread-safe.
class OpenInboxes {
 public:
  /// Null if the inbox has been removed.
  std::shared_ptr<Log> open(const Registry& registry, SubscriberRef ref);

 private:
  struct Known {
    std::uint64_t generation = 0;
    std::weak_ptr<Log> inbox;
  };
  os::Cache<std::unordered_map<std::uint32_t, Known>> by_slot_;
};

/// One thread at a time. Once a call has thrown, it is fit only for destruction.
class Router {
 public:
  Router(Registry& registry, OpenInboxes& inboxes) noexcept
      : registry_(registry), inboxes_(inboxes) {}

  /// Returns the number of deliveries. Sets `failure` if one was left out through this process's
  /// own fault, which leaves the router fit for use.
  std::size_t publish(std::string_view channel, std::string_view payload, const HandOver* hand_over,
                      std::exception_ptr& failure);

  // The three queries count only subscribers that are alive during the call.
  std::vector<std::string> channels(std::optional<std::string_view> pattern);
  std::size_t subscriber_count(std::string_view channel);
  std::size_t pattern_count();

 private:
  void prepare();
  void prepare_query();
  void begin_period(os::Instant now);
  void catch_up();
  void follow(std::uint32_t slot);
  bool is_alive(Recipient& recipient);
  bool has_listener(const Topic& topic);
  bool send(Recipient& recipient, const Publication& message, const HandOver* hand_over,
            std::exception_ptr& failure) noexcept;

  Registry& registry_;
  OpenInboxes& inboxes_;
  std::optional<std::uint64_t> version_;
  std::uint64_t period_ = 1;
  os::Instant period_end_;
  Index index_;
  std::vector<std::optional<std::uint64_t>> page_versions_;
  std::vector<std::unique_ptr<Recipient>> recipients_;  // By slot.
};

}  // namespace shmq::pubsub
