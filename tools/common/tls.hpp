// What the gateway and the bridge need to speak TLS.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace boost::asio::ssl {
class context;
}

namespace shmq::common {

using TlsContext = boost::asio::ssl::context;

/// The paths of files in PEM format.
struct TlsFiles {
  /// This side's certificate, followed by any intermediate ones.
  std::optional<std::string> certificate{};
  /// Its private key, unless that is in the same file.
  std::optional<std::string> key{};
  /// The authorities that must have signed the other side's certificate. Without them, a client
  /// trusts those of the system, and a server asks for no certificate.
  std::optional<std::string> authorities{};

  [[nodiscard]] bool any() const noexcept { return certificate || key || authorities; }
};

enum class TlsSide : std::uint8_t { client, server };

/// For TLS 1.2 and later. Throws std::invalid_argument, which names the option whose file is at
/// fault and not its path.
std::shared_ptr<TlsContext> make_tls_context(TlsSide side, const TlsFiles& files);

}  // namespace shmq::common
