// Receiving what Store::publish() sends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <shmq/entry.hpp>
#include <shmq/export.hpp>
#include <shmq/options.hpp>

namespace shmq {

struct Publication;

namespace detail {
class SubscriberState;
Publication publication_of(const Entry& entry);
}  // namespace detail

namespace limits {
/// The name of a channel, or a pattern.
inline constexpr std::size_t channel_bytes = 8192;
inline constexpr std::size_t subscribers_per_store = 8192;
/// All of one subscriber's channels and patterns, counting up to 3 bytes more for each.
inline constexpr std::size_t subscription_bytes = std::size_t{64} << 20;
}  // namespace limits

/// No pattern matches a channel whose name begins with this. The commands keep the channels of
/// Redis's SPUBLISH and SSUBSCRIBE here.
inline constexpr std::string_view shard_channel_prefix = "shmq:shard:";

struct SubscriberOptions {
  /// Bytes for the messages that it has yet to receive, taken only as it falls behind. By default
  /// 8 MiB, or 1/16 of the file system if that is less. A message may take half of it.
  std::optional<std::uint64_t> capacity{};
};

/// A view of one message in shared memory, valid as long as the Publications it came from.
struct Publication {
  std::string_view channel;
  std::string_view payload;
  /// The pattern that it matched. Empty if it came for the channel's name.
  std::optional<std::string_view> pattern{};

  friend bool operator==(const Publication&, const Publication&) = default;
};

/// For a program that publishes to subscribers of its own, and can give them a message more cheaply
/// than through their buffers. It gets a Subscriber::number(), and returns whether it has taken the
/// message. To keep the order, it must first receive what that subscriber has.
using HandOver = std::function<bool(std::uint32_t subscriber, const Publication& message)>;

/// The messages that one receive() returned. It holds their memory as a Batch does, and threads may
/// share it. Nothing here blocks. Reading a damaged message throws Errc::corrupt.
class SHMQ_API Publications {
 public:
  class Iterator {
   public:
    using value_type = Publication;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Publication operator*() const { return decode(*entry_); }
    Iterator& operator++() noexcept { return *this = Iterator(entry_ + 1); }
    Iterator operator++(int) noexcept { return Iterator(entry_++); }
    bool operator==(const Iterator&) const = default;

   private:
    friend class Publications;
    explicit Iterator(const Entry* entry) noexcept : entry_(entry) {}

    const Entry* entry_ = nullptr;
  };

  Publications() = default;

  [[nodiscard]] Iterator begin() const& noexcept { return Iterator(batch_.begin()); }
  [[nodiscard]] Iterator end() const& noexcept { return Iterator(batch_.end()); }
  [[nodiscard]] std::size_t size() const noexcept { return batch_.size(); }
  [[nodiscard]] bool empty() const noexcept { return batch_.empty(); }
  Publication operator[](std::size_t index) const& { return decode(batch_[index]); }

  /// As with a Batch, a view into a temporary would outlive its memory.
  void begin() const&& = delete;
  void end() const&& = delete;
  void operator[](std::size_t) const&& = delete;

  /// How many messages were lost since the last receive(): overwritten before it came to them, or
  /// not taken by the buffer at all. It can be above zero when there are no messages.
  [[nodiscard]] std::uint64_t missed() const noexcept { return batch_.missed(); }

 private:
  friend class Subscriber;
  friend Publication detail::publication_of(const Entry& entry);
  explicit Publications(Batch batch) noexcept : batch_(std::move(batch)) {}
  static Publication decode(const Entry& entry);

  Batch batch_;
};

/// A set of subscriptions, with one bounded buffer for their messages. Each publisher's messages
/// come in order and at most once. It never holds up a publisher: when it falls too far behind, its
/// oldest messages go and are counted. Destroying it ends the subscriptions, and so does its
/// process's death.
///
/// One thread at a time. Only receive() blocks. After fork() it stays the parent's: in the child,
/// calls that change or receive anything throw Errc::invalid_argument.
class SHMQ_API Subscriber {
 public:
  Subscriber(Subscriber&&) noexcept = default;
  Subscriber& operator=(Subscriber&& other) noexcept {
    Subscriber(std::move(other)).state_.swap(state_);
    return *this;
  }
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;
  ~Subscriber();

  /// Every publish that begins after this returns reaches the subscriber. False if it had that
  /// subscription already. Throws Errc::too_large, limit_reached or no_space.
  bool subscribe(std::string_view channel);
  /// As subscribe(), for every channel that matches a Redis pattern: `*`, `?`, `[a-z]`, `[^a]` and
  /// backslash. A message comes once for each subscription that it matches, by name first.
  bool subscribe_pattern(std::string_view pattern);

  /// No publish that begins after this returns reaches the subscriber that way; earlier ones can
  /// still be received. False if there was no such subscription.
  bool unsubscribe(std::string_view channel);
  bool unsubscribe_pattern(std::string_view pattern);

  /// Ordered.
  [[nodiscard]] std::vector<std::string> channels() const;
  [[nodiscard]] std::vector<std::string> patterns() const;
  /// Channels and patterns together.
  [[nodiscard]] std::size_t subscription_count() const noexcept;
  /// Differs from that of every other living subscriber of the store.
  [[nodiscard]] std::uint32_t number() const noexcept;
  /// Whether the subscription that brought this message still stands.
  [[nodiscard]] bool still_wants(const Publication& message) const noexcept;

  /// The next messages. Blocks up to `options.block` for the first, or for news of a miss.
  Publications receive(const ReadOptions& options = {});

 private:
  friend class Store;
  friend class Selector;
  explicit Subscriber(std::shared_ptr<detail::SubscriberState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::SubscriberState> state_;
};

}  // namespace shmq
