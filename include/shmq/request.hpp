// Requests: entries to which a worker replies. See Stream::request() and Job::reply().
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>

#include <shmq/entry.hpp>
#include <shmq/export.hpp>
#include <shmq/options.hpp>

namespace shmq {

namespace detail {
class Requests;
struct StreamState;
}  // namespace detail

struct RequestOptions {
  /// How long to wait for the reply; above zero. No worker starts the request after that.
  Duration timeout = std::chrono::seconds(5);
  /// Ends the wait early. The request may still be started until its timeout.
  std::stop_token stop{};
  /// How much of the wait to spend polling before going to sleep.
  Duration spin = default_spin;
};

/// What a handler has passed to Job::reply(), read as an entry whose ID is `0-0`. It owns its
/// bytes, and its copies share them.
class Response : public Entry {
 private:
  friend class detail::Requests;
  Response(const Entry& view, std::shared_ptr<const void> bytes) noexcept
      : Entry(view), bytes_(std::move(bytes)) {}

  std::shared_ptr<const void> bytes_;
};

/// How one request of a Requester has ended.
struct Completion {
  std::uint64_t request = 0;           ///< As send() returned it.
  std::optional<Response> response{};  ///< Empty if the request has timed out.
};

/// Sends requests without waiting, so that one thread or event loop can have many in flight. Each
/// ends in exactly one Completion. It can join a Selector, where it is ready when it may have one.
///
/// One thread at a time. Only receive() blocks. After fork() it stays the parent's, as a Subscriber
/// does.
class SHMQ_API Requester {
 public:
  /// Returns the request's number. Throws as Stream::add() does, without waiting for room, and
  /// Errc::invalid_argument for a timeout that is not above zero.
  std::uint64_t send(const Message& message, Duration timeout = RequestOptions().timeout);
  std::uint64_t send(std::initializer_list<Field> fields,
                     Duration timeout = RequestOptions().timeout) {
    return send(Message(fields), timeout);
  }

  /// The next request to end. Blocks up to `options.block`, unless none is in flight.
  std::optional<Completion> receive(const WaitOptions& options = {});

  [[nodiscard]] std::size_t in_flight() const noexcept;
  /// How many replies its buffer has lost, as far as receive() has come. Their requests end in
  /// timeouts. The buffer takes as much as a stream does by default.
  [[nodiscard]] std::uint64_t missed() const noexcept;

  Requester(Requester&&) noexcept = default;
  Requester& operator=(Requester&&) noexcept = default;
  Requester(const Requester&) = delete;
  Requester& operator=(const Requester&) = delete;
  ~Requester() = default;

 private:
  friend class Selector;
  friend class Stream;
  Requester(std::shared_ptr<detail::StreamState> stream,
            std::shared_ptr<detail::Requests> requests) noexcept
      : stream_(std::move(stream)), requests_(std::move(requests)) {}

  std::shared_ptr<detail::StreamState> stream_;
  std::shared_ptr<detail::Requests> requests_;
};

}  // namespace shmq
