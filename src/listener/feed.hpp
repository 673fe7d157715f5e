// A feed is one registration of a Listener: its handle, its callback and its current batch.
//
// A batch is split into parts that may run in parallel, one for each channel. The feed takes its
// next batch only when all parts are done, which keeps the order and bounds the task queue.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <shmq/listener.hpp>
#include <shmq/selector.hpp>

#include "jobs/process.hpp"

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
             const std::exception_ptr& thrown = std::current_exception()) noexcept;
  void missed(Registration source, std::uint64_t count) noexcept;
  [[nodiscard]] ListenerCounts counts() const noexcept;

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

 protected:
  Feed() = default;
};

std::unique_ptr<Feed> make_feed(Subscriber subscriber, Listener::OnMessage callback);
std::unique_ptr<Feed> make_feed(Reader reader, Listener::OnEntry callback);
std::unique_ptr<Feed> make_feed(Consumer consumer, Listener::OnEntry callback);

}  // namespace shmq::listener
