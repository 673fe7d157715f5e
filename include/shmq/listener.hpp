#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string_view>

#include <shmq/export.hpp>
#include <shmq/store.hpp>

namespace shmq {

/// Names one callback of a Listener.
enum class Registration : std::uint64_t { none = 0 };

struct ListenerOptions {
  /// How many threads run callbacks, from 1 to 1,024. One more watches for work.
  std::size_t threads = 1;
  /// The most messages or entries that a registration takes at a time, from 1 to 1,024. The rest
  /// wait in shared memory.
  std::size_t count = 64;
  /// For the subscriber that each on_channel() and on_pattern() makes.
  SubscriberOptions subscriber{};
  /// Gets whatever a callback or a read throws. These two are called by any of the threads, perhaps
  /// by several at once, and what they throw themselves is ignored.
  std::function<void(Registration, std::exception_ptr)> on_error{};
  std::function<void(Registration, std::uint64_t count)> on_missed{};
};

struct ListenerCounts {
  std::uint64_t handled = 0;  ///< Callbacks that returned.
  std::uint64_t errors = 0;
  std::uint64_t missed = 0;
};

/// Runs callbacks for channels, patterns and streams on a pool of threads, which sleep while there
/// is nothing to do.
///
/// A callback gets the messages of one channel, or the entries of one stream, in order and one at a
/// time. Different callbacks run in parallel, and so does one callback for different channels. Each
/// registration has its own backlog, so a slow or busy one overruns no other. The views that a
/// callback is given end when it returns.
///
/// Thread-safe, also from callbacks, which only must not destroy it. Only stop() and the destructor
/// block. After fork() it stays the parent's, and the child may only destroy its copy.
class SHMQ_API Listener {
 public:
  using OnMessage = std::function<void(const Publication&)>;
  using OnEntry = std::function<void(const Entry&)>;

  /// Starts the threads. Throws Errc::invalid_argument, or std::system_error if one cannot start.
  Listener(Store store, ListenerOptions options);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  /// Calls stop().
  ~Listener();

  /// on_channel() and on_pattern() return once they have subscribed, and throw as
  /// Store::subscriber() and Subscriber::subscribe() do. Every `on_` call throws
  /// Errc::invalid_argument after stop(), for an empty callback, or for a handle of another store
  /// than the first registration's.
  Registration on_channel(std::string_view channel, OnMessage callback);
  Registration on_pattern(std::string_view pattern, OnMessage callback);
  /// For all that this subscriber receives: the cheap way to give one callback many channels.
  Registration on_messages(Subscriber subscriber, OnMessage callback);

  /// A registration whose stream, group or store is gone reports that error and ends.
  Registration on_stream(Reader reader, OnEntry callback);
  /// Begins with the consumer's pending entries. Each entry is acknowledged when the callback
  /// returns, and stays pending if that throws.
  Registration on_stream(Consumer consumer, OnEntry callback);

  /// Ends a registration soon, without waiting: what it has already taken is still handled. False
  /// if it had ended.
  bool remove(Registration registration);

  /// Takes nothing more, waits until what was taken has been handled, and ends the threads and the
  /// subscriptions. From a callback, it does the first and does not wait.
  void stop();

  [[nodiscard]] ListenerCounts counts() const noexcept;

 private:
  struct SHMQ_INTERNAL State;
  std::unique_ptr<State> state_;
};

}  // namespace shmq
