// Serves a store to Redis clients. docs/redis-clients.md describes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <shmq/store.hpp>

#include "common/tls.hpp"

namespace shmq::gateway {

struct Limits {
  std::size_t clients = 10'000;
  /// Bytes of one request, of a transaction, and of the requests that wait behind a blocked one.
  std::size_t request = std::size_t{64} << 20;
  /// Bytes of one reply, and of the replies that a client has yet to read.
  std::size_t output = std::size_t{64} << 20;
  /// Bytes of all clients' buffers together.
  std::size_t buffers = std::size_t{1} << 30;
};

struct Settings {
  /// With neither this nor a port, `gateway.sock` in the store's folder.
  std::optional<std::filesystem::path> socket{};
  /// Zero for any that is free.
  std::optional<std::uint16_t> port{};
  std::string address = "127.0.0.1";
  /// Empty for none.
  std::string password{};
  /// If set, the port speaks only TLS.
  std::shared_ptr<common::TlsContext> tls{};
  /// Whether that context demands a certificate of each client.
  bool verifies_clients = false;
  Limits limits{};
  /// How long to poll after the last event, before going to sleep.
  Duration spin = default_spin;
  /// Takes one line for the operator.
  std::function<void(const std::string&)> notify = [](const std::string& /*line*/) {};

  [[nodiscard]] bool identifies_clients() const noexcept {
    return !password.empty() || verifies_clients;
  }
};

/// Throws std::invalid_argument if the address is none, or needs a password that is not set.
void check_address(const Settings& settings);

/// Runs on this thread until SIGINT or SIGTERM. Throws if it cannot listen, or if the store is
/// removed.
void serve(const Store& store, Settings settings);

}  // namespace shmq::gateway
