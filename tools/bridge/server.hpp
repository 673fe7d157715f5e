// Where a server is, and how to log in. No error from here repeats its input, which may be secret.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/tls.hpp"

namespace shmq::bridge {

inline constexpr const char* password_variable = "SHMQ_BRIDGE_PASSWORD";

struct Address {
  std::string host;        ///< A name, an address, or the path of a Unix socket.
  std::uint16_t port = 0;  ///< Zero for a Unix socket.

  friend bool operator==(const Address&, const Address&) = default;
};

std::string to_string(const Address& address);
std::optional<std::uint16_t> parse_port(std::string_view text);

struct Tls {
  /// The URL's, for which the certificate of any node may be.
  std::string host;
  std::shared_ptr<common::TlsContext> context{};
  bool verifies = true;
};

struct Server {
  Address address;
  unsigned database = 0;
  std::string user{};
  std::string password{};
  std::optional<Tls> tls{};
};

/// Reads `redis[s]://[USER@]HOST[:PORT][/DB]` or `unix://[USER@]/PATH`. For TLS, the caller must
/// then supply the context. Throws std::invalid_argument.
Server parse_url(const std::string& url);

}  // namespace shmq::bridge
