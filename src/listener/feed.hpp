// A feed is one registration of a Listener: its handle, its callback and its current batch.
//
// A batch is split into parts that may run in parallel, one for each channel. The feed takes its
// next batch only when all parts are done, which keeps the order and bounds the task queue.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include <shmq/listener.hpp>
#include <shmq/selector.hpp>

#include "jobs/process.hpp"
#include "os/failure.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::listener {

/// Counts outcomes and passes errors and losses to the user. Thread-safe.
class Reporter {
 public:
  explicit Reporter(const ListenerOptions& options) : options_(options) {}

  /// Calls `callback` with `item`, and then `on_success()` unless the callback throws.
  template <class Callback, class Item, class OnSuccess>
  void call(Registration source, const Callback& callback, const Item& item,
            OnSuccess on_success) noexcept {
    const auto succeed = [&] {
      handled_.fetch_add(1, std::memory_order_relaxed);  // The counters order nothing.
      on_success();
    };
    jobs::process(callback, item, succeed, [&](const auto& thrown) { error(source, thrown); });
  }
  void error(Registration source,
             const std::exception_ptr& thrown = std::current_exception()) noexcept {
    errors_.fetch_add(1, std::memory_order_relaxed);
    try {
      if (options_.on_error) options_.on_error(source, thrown);
    } catch (...) {
    }
  }
  void missed(Registration source, std::uint64_t count) noexcept {
    if (count == 0) return;
    missed_.fetch_add(count, std::memory_order_relaxed);
    try {
      if (options_.on_missed) options_.on_missed(source, count);
    } catch (...) {
    }
  }
  [[nodiscard]] ListenerCounts counts() const noexcept {
    constexpr auto relaxed = std::memory_order_relaxed;
    return {handled_.load(relaxed), errors_.load(relaxed), missed_.load(relaxed)};
  }

 private:
  const ListenerOptions& options_;
  std::atomic<std::uint64_t> handled_{0};
  std::atomic<std::uint64_t> errors_{0};
  std::atomic<std::uint64_t> missed_{0};
};

/// At any time a feed belongs to only one of these: the watcher thread, the thread that takes its
/// next batch, or the threads that run the parts of its batch.
class Feed : boost::noncopyable {
 public:
  virtual ~Feed() = default;

  virtual std::size_t join(Selector& selector) = 0;
  /// Releases the last batch and reads the next, without waiting. Returns its number of parts.
  virtual std::size_t take(std::size_t count, Reporter& reporter) = 0;
  virtual void run(std::size_t part, Reporter& reporter) noexcept = 0;

  Registration id = Registration::none;
  std::atomic<std::size_t> parts_left{0};
  std::atomic<bool> is_removed{false};
};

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

}  // namespace shmq::listener
