#include "listener/feed.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "os/failure.hpp"

namespace shmq::listener {
namespace {

template <class Handle, class Callback>
class FeedOf : public Feed {
 public:
  FeedOf(Handle handle, Callback callback)
      : handle_(std::move(handle)), callback_(std::move(callback)) {
    if (!callback_) os::fail(Errc::invalid_argument, "a listener's callback must not be empty");
  }

  std::size_t join(Selector& selector) override { return selector.add(handle_); }

 protected:
  Handle handle_;
  Callback callback_;
};

class MessageFeed final : public FeedOf<Subscriber, Listener::OnMessage> {
 public:
  using FeedOf::FeedOf;

  std::size_t take(std::size_t count, Reporter& reporter) override {
    batch_ = {};
    batch_ = handle_.receive({.count = count});
    reporter.missed(id, batch_.missed());
    by_channel_.clear();
    for (const Publication message : batch_) by_channel_.push_back({message, by_channel_.size()});
    std::ranges::sort(by_channel_, {}, [](const Numbered& one) {
      return std::tie(one.message.channel, one.number);
    });
    starts_.clear();
    for (std::size_t at = 0; at < by_channel_.size(); ++at) {
      if (at == 0 || by_channel_[at].message.channel != by_channel_[at - 1].message.channel) {
        starts_.push_back(at);
      }
    }
    starts_.push_back(by_channel_.size());
    return starts_.size() - 1;
  }

  void run(std::size_t part, Reporter& reporter) noexcept override {
    for (std::size_t at = starts_[part]; at < starts_[part + 1]; ++at) {
      reporter.call(id, callback_, by_channel_[at].message, [] {});
    }
  }

 private:
  struct Numbered {
    Publication message;
    std::size_t number = 0;
  };

  Publications batch_;
  std::vector<Numbered> by_channel_;
  std::vector<std::size_t> starts_;  // The index at which each part starts, and then the total.
};

// A Consumer starts with its pending entries, and acknowledges. A Reader does neither.
template <class Handle>
class StreamFeed final : public FeedOf<Handle, Listener::OnEntry> {
 public:
  using FeedOf<Handle, Listener::OnEntry>::FeedOf;

  std::size_t take(std::size_t count, Reporter& reporter) override {
    batch_ = {};
    if constexpr (is_consumer) {
      if (pending_after_) batch_ = this->handle_.read_pending(*pending_after_, count);
      pending_after_ = batch_.empty() ? std::nullopt : std::optional(batch_.back().id());
    }
    if (batch_.empty()) batch_ = this->handle_.read({.count = count});
    reporter.missed(this->id, batch_.missed());
    return batch_.empty() ? 0 : 1;
  }

  void run(std::size_t /*part*/, Reporter& reporter) noexcept override {
    for (const Entry& entry : batch_) {
      if (is_consumer && entry.is_trimmed()) {
        reporter.missed(this->id, 1);
        acknowledge(entry, reporter);
      } else {
        reporter.call(this->id, this->callback_, entry, [&] { acknowledge(entry, reporter); });
      }
    }
  }

 private:
  static constexpr bool is_consumer = std::is_same_v<Handle, Consumer>;

  void acknowledge(const Entry& entry, Reporter& reporter) noexcept {
    try {
      if constexpr (is_consumer) this->handle_.ack(entry.id());
    } catch (const std::exception&) {
      reporter.error(this->id);
    }
  }

  Batch batch_;
  std::optional<Id> pending_after_ = Id::min();  // Empty once all pending entries have been read.
};

}  // namespace

void Reporter::error(Registration source, const std::exception_ptr& thrown) noexcept {
  errors_.fetch_add(1, std::memory_order_relaxed);
  try {
    if (options_.on_error) options_.on_error(source, thrown);
  } catch (...) {
  }
}

void Reporter::missed(Registration source, std::uint64_t count) noexcept {
  if (count == 0) return;
  missed_.fetch_add(count, std::memory_order_relaxed);
  try {
    if (options_.on_missed) options_.on_missed(source, count);
  } catch (...) {
  }
}

ListenerCounts Reporter::counts() const noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  return {handled_.load(relaxed), errors_.load(relaxed), missed_.load(relaxed)};
}

std::unique_ptr<Feed> make_feed(Subscriber subscriber, Listener::OnMessage callback) {
  return std::make_unique<MessageFeed>(std::move(subscriber), std::move(callback));
}

std::unique_ptr<Feed> make_feed(Reader reader, Listener::OnEntry callback) {
  return std::make_unique<StreamFeed<Reader>>(std::move(reader), std::move(callback));
}

std::unique_ptr<Feed> make_feed(Consumer consumer, Listener::OnEntry callback) {
  return std::make_unique<StreamFeed<Consumer>>(std::move(consumer), std::move(callback));
}

}  // namespace shmq::listener
