// Bytes to and from one server, with or without TLS. Every wait has a time limit, and ends at a
// stop request.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "bridge/server.hpp"
#include "common/descriptor.hpp"

namespace shmq::bridge {

/// Trouble that may pass. Whether the commands in flight were executed is unknown.
struct Outage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The server closed the connection.
struct Hangup : Outage {
  using Outage::Outage;
};

struct Stopped : std::exception {};

class Waiter {
 public:
  explicit Waiter(const std::stop_token& stop);

  /// Throws Stopped.
  void sleep(std::chrono::milliseconds time) const;
  /// Readable from the stop request on.
  [[nodiscard]] int bell() const noexcept { return bell_.get(); }

 private:
  struct Ring {
    int descriptor;
    void operator()() const noexcept;
  };

  common::Descriptor bell_;
  std::stop_callback<Ring> on_stop_;
};

/// Calls throw Outage, Stopped, or std::runtime_error if TLS is refused. It is then of no more use.
class Transport {
 public:
  using OnInput = std::function<void(std::string_view)>;

  /// Tries each of the host's addresses in turn. What the server sends goes to `on_input`, within
  /// the calls below.
  Transport(const Address& address, const std::optional<Tls>& tls, const Waiter& waiter,
            OnInput on_input);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  /// If the server hangs up, await_input() says so once all that it had sent has been passed on.
  void send(std::string_view bytes);
  void await_input();

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace shmq::bridge
