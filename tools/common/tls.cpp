#include "common/tls.hpp"

#include <boost/asio/ssl/context.hpp>
#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <system_error>

namespace shmq::common {
namespace {

namespace ssl = boost::asio::ssl;

// OpenSSL's own words for a file that is missing or of another kind say very little.
template <class Load>
void load_file(const std::string& option, const std::string& path, const char* content, Load load) {
  if (!std::ifstream(path)) {
    throw std::invalid_argument("cannot read the file of " + option + ": " +
                                std::generic_category().message(errno));
  }
  boost::system::error_code error;
  load(error);
  if (!error) return;
  throw std::invalid_argument("the file of " + option + " must hold " + content +
                              " in PEM format (" + error.message() + ')');
}

void load_identity(TlsContext& context, const std::string& certificate,
                   const std::optional<std::string>& key) {
  load_file("--tls-cert", certificate, "a certificate",
            [&](auto& error) { context.use_certificate_chain_file(certificate, error); });
  // Or OpenSSL would ask the terminal for a passphrase.
  context.set_password_callback([](std::size_t, TlsContext::password_purpose) { return ""; });
  const std::string& path = key ? *key : certificate;
  load_file(key ? "--tls-key" : "--tls-cert, without --tls-key,", path,
            "the certificate's private key, unencrypted,", [&](auto& error) {
              context.use_private_key_file(path, TlsContext::pem, error);
              // Loading compares the two only if they are of one algorithm.
              if (!error && ::SSL_CTX_check_private_key(context.native_handle()) != 1) {
                error = make_error_code(boost::system::errc::invalid_argument);
              }
            });
}

}  // namespace

std::shared_ptr<TlsContext> make_tls_context(TlsSide side, const TlsFiles& files) {
  const bool serves = side == TlsSide::server;
  if (!files.certificate && (serves || files.key)) {
    throw std::invalid_argument(std::string(files.key ? "--tls-key" : "--tls-ca") +
                                " needs --tls-cert");
  }
  auto context =
      std::make_shared<TlsContext>(serves ? TlsContext::tls_server : TlsContext::tls_client);
  SSL_CTX* const native = context->native_handle();
  SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  context->set_options(SSL_OP_NO_RENEGOTIATION);
  // A server that verifies its clients refuses to resume a session without one.
  constexpr unsigned char session_context = 1;
  ::SSL_CTX_set_session_id_context(native, &session_context, 1);
  if (files.certificate) load_identity(*context, *files.certificate, files.key);
  if (files.authorities) {
    load_file("--tls-ca", *files.authorities, "certificates",
              [&](auto& error) { context->load_verify_file(*files.authorities, error); });
  } else if (!serves) {
    context->set_default_verify_paths();
  }
  if (files.authorities || !serves) {
    context->set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
  }
  return context;
}

}  // namespace shmq::common
