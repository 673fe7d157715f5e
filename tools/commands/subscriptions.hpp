// A session's subscriptions, and the replies that come to it unasked.
#pragma once

#include <array>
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
  enum class Kind : std::uint8_t { channel, pattern, shard };

  /// The options are for its subscriber, once it has one.
  explicit Subscriptions(const SubscriberOptions& options = {}) : options_(options) {}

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
  /// What a confirmation of this kind counts. Redis counts shard channels apart from the rest.
  [[nodiscard]] std::size_t count_with(Kind kind) const noexcept {
    return kind == Kind::shard ? shard_count_ : count() - shard_count_;
  }
  [[nodiscard]] std::vector<std::string> names_of(Kind kind) const;
  void receive(const ReadOptions& options, bool unwanted_too);
  Reply first_due();

  SubscriberOptions options_;
  std::optional<Subscriber> subscriber_;
  std::size_t shard_count_ = 0;
  std::deque<Reply> due_;
  std::uint64_t missed_ = 0;
  bool allows_all_ = false;
};

/// The store's name for a channel or pattern that a command names.
std::string stored_name(Subscriptions::Kind kind, std::string_view name);
/// The reverse, for a channel.
std::pair<Subscriptions::Kind, std::string_view> as_shown(std::string_view channel) noexcept;

/// Calls `use` with a span of the words that tell a client of this message.
template <class Use>
auto with_words_of(const Publication& message, Use use) {
  using Word = std::string_view;
  if (message.pattern) {
    return use(
        Words(std::array<Word, 4>{"pmessage", *message.pattern, message.channel, message.payload}));
  }
  const auto [kind, channel] = as_shown(message.channel);
  const Word title = kind == Subscriptions::Kind::shard ? "smessage" : "message";
  return use(Words(std::array{title, channel, message.payload}));
}

}  // namespace shmq::commands
