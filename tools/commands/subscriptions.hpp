// A session's subscriptions, and the replies that come to it unasked.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include <shmq/shmq.hpp>

#include "commands/arguments.hpp"
#include "commands/reply.hpp"

namespace shmq::commands {

/// What a front end has to send, in order.
struct Pushes {
  /// Messages and confirmations. An error comes last, and means that the subscriptions have ended.
  Array replies;
  std::uint64_t missed = 0;
};

/// A command that changes subscriptions has a reply for each name. It returns the first, and the
/// front end must then send what take() gives before it runs another command. One thread at a time.
class Subscriptions {
 public:
  enum class Kind : std::uint8_t { channel, pattern };

  [[nodiscard]] bool any() const noexcept { return count() != 0; }
  /// For a Selector: when it is ready, call take(). It is there from the first subscription on,
  /// until an error says that the subscriptions have ended.
  [[nodiscard]] Subscriber* subscriber() noexcept { return subscriber_ ? &*subscriber_ : nullptr; }
  /// Blocks as `options` say if nothing is due. It may come back empty all the same.
  Pushes take(const ReadOptions& options = {});

  /// RESP3 clients may run any command while they subscribe, and RESP2 clients may not.
  void allow_all_commands(bool allowed) noexcept { allows_all_ = allowed; }
  [[nodiscard]] bool restricts_commands() const noexcept { return !allows_all_ && any(); }

  Reply subscribe(const Store& store, Kind kind, Words names);
  /// With no names, from all of that kind.
  Reply unsubscribe(Kind kind, Words names);
  /// Drops the subscriber. Returns what to tell the client, if it had subscriptions.
  std::optional<Failure> end(const Error& cause);

 private:
  [[nodiscard]] std::size_t count() const noexcept {
    return subscriber_ ? subscriber_->subscription_count() : 0;
  }
  void receive(const ReadOptions& options, bool unwanted_too);
  Reply first_due();

  std::optional<Subscriber> subscriber_;
  std::deque<Reply> due_;
  std::uint64_t missed_ = 0;
  bool allows_all_ = false;
};

}  // namespace shmq::commands
