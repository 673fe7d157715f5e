// One registration of a Listener: where its work comes from, and the batch that it has in hand.
//
// A batch is split into parts that may run in parallel, one for each channel. The next batch is
// taken only when all parts are done, which keeps the order and bounds what is handed over.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <shmq/listener.hpp>
#include <shmq/selector.hpp>

namespace shmq::listener {

/// Counts outcomes and tells the user of the bad ones. Thread-safe.
class Reporter {
 public:
  explicit Reporter(const ListenerOptions& options) : options_(options) {}

  /// Whether `callback` returned.
  template <class Callback>
  bool call(Registration source, const Callback& callback) noexcept {
    try {
      callback();
      handled_.fetch_add(1, std::memory_order_relaxed);  // All three only count.
      return true;
    } catch (...) {
      error(source);
      return false;
    }
  }
  /// Reports the exception that is being handled.
  void error(Registration source) noexcept;
  void missed(Registration source, std::uint64_t count) noexcept;
  [[nodiscard]] ListenerCounts counts() const noexcept;

 private:
  const ListenerOptions& options_;
  std::atomic<std::uint64_t> handled_{0};
  std::atomic<std::uint64_t> errors_{0};
  std::atomic<std::uint64_t> missed_{0};
};

/// It is with the watching thread, or with the one that takes its next batch, or with those that
/// run the parts; never with two of these.
class Inlet {
 public:
  Inlet(const Inlet&) = delete;
  Inlet& operator=(const Inlet&) = delete;
  virtual ~Inlet() = default;

  virtual std::size_t join(Selector& selector) = 0;
  /// Lets go of the last batch and takes the next, without waiting. Returns its number of parts.
  virtual std::size_t take(std::size_t count, Reporter& reporter) = 0;
  virtual void run(std::size_t part, Reporter& reporter) noexcept = 0;

  Registration id = Registration::none;
  std::atomic<std::size_t> parts_left{0};
  std::atomic<bool> is_removed{false};

 protected:
  Inlet() = default;
};

std::unique_ptr<Inlet> make_inlet(Subscriber subscriber, Listener::OnMessage callback);
std::unique_ptr<Inlet> make_inlet(Reader reader, Listener::OnEntry callback);
std::unique_ptr<Inlet> make_inlet(Consumer consumer, Listener::OnEntry callback);

}  // namespace shmq::listener
