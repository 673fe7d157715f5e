// shmq serve. docs/redis-clients.md describes it.
#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "cli/subcommands.hpp"
#include "common/password.hpp"
#include "console/quantities.hpp"
#include "gateway/gateway.hpp"

namespace shmq::cli {
namespace {

struct ServeRequest {
  gateway::Settings settings;
  std::optional<std::string> address;
  std::optional<std::string> password_file;
  common::TlsFiles tls;
};

console::Parameter size_limit(std::string name, std::string help, std::size_t& limit) {
  return {std::move(name), "SIZE", std::move(help), [&limit](const std::string& word) {
            constexpr std::size_t least = std::size_t{64} << 10;
            limit = console::parse_size(word);
            if (limit < least) throw std::invalid_argument("expected at least 64KiB");
          }};
}

console::Syntax serve_syntax(ServeRequest& request) {
  gateway::Settings& settings = request.settings;
  gateway::Limits& limits = settings.limits;
  return {
      .usage = "",
      .description =
          "Serves the store to Redis clients, by default on gateway.sock in the store's folder,\n"
          "which only this user can reach. Other processes go on using the store directly.\n"
          "A port with no password admits only the users whom the store's mode admits.",
      .options =
          {{"--socket", "PATH", "Listen on this Unix socket",
            [&](const std::string& word) {
              if (word.empty()) throw std::invalid_argument("expected a path");
              settings.socket = word;
            }},
           {"--port", "PORT", "Listen on this port of 127.0.0.1; 0 takes any that is free",
            [&](const std::string& word) {
              settings.port =
                  static_cast<std::uint16_t>(console::parse_number(word, 0, UINT16_MAX));
            }},
           {"--bind", "ADDRESS", "Another address for --port; all but loopback need a password",
            [&](const std::string& word) { request.address = word; }},
           {"--password-file", "PATH", "In place of $SHMQ_SERVE_PASSWORD",
            [&](const std::string& word) { request.password_file = word; }},
           {"--tls-cert", "PATH", "Speak TLS on the port, with this certificate",
            [&](const std::string& word) { request.tls.certificate = word; }},
           {"--tls-key", "PATH", "Its private key, if that is not in the same file",
            [&](const std::string& word) { request.tls.key = word; }},
           {"--tls-ca", "PATH", "Admit only clients with a certificate from these authorities",
            [&](const std::string& word) { request.tls.authorities = word; }},
           {"--spin", "TIME", "How long to poll for the next request before sleeping (0.02ms)",
            [&](const std::string& word) { settings.spin = console::parse_duration(word); }},
           {"--max-clients", "COUNT", "Connections at one time (10000)",
            [&](const std::string& word) {
              limits.clients = console::parse_number(word, 1, 1'000'000);
            }},
           size_limit("--max-request", "One request or transaction (64MiB)", limits.request),
           size_limit("--max-output", "One reply, or a client's unread ones (64MiB)",
                      limits.output),
           size_limit("--max-buffers", "All clients' buffers together (1GiB)", limits.buffers)},
      .may_hold_secrets = true};
}

void complete_settings(ServeRequest& request) {
  constexpr const char* variable = "SHMQ_SERVE_PASSWORD";
  gateway::Settings& settings = request.settings;
  if (request.address && !settings.port) throw std::invalid_argument("--bind needs --port");
  settings.address = request.address.value_or(settings.address);
  settings.password = common::read_password(request.password_file, variable);
  if (settings.password.empty() && std::getenv(variable) != nullptr) {
    throw std::invalid_argument(std::string(variable) +
                                " is empty; give it a password, or unset it");
  }
  if (request.tls.any()) {
    if (!settings.port) throw std::invalid_argument("TLS needs --port");
    settings.tls = common::make_tls_context(common::TlsSide::server, request.tls);
    settings.verifies_clients = request.tls.authorities.has_value();
  }
  gateway::check_address(settings);
}

}  // namespace

console::ExitStatus run_serve(console::Options& options) {
  ServeRequest request;
  if (const auto status = console::parse_subcommand(serve_syntax(request), options)) return *status;
  std::signal(SIGPIPE, SIG_IGN);  // The serving goes on even if nobody reads these lines.
  request.settings.notify = [&](const std::string& line) {
    console::notify("serve", line, options.format);
  };
  try {
    complete_settings(request);
  } catch (const std::exception& refusal) {
    request.settings.notify(refusal.what());
    return console::ExitStatus::usage;
  }
  gateway::serve(Store::open(options.store, options.store_options), request.settings);
  return console::ExitStatus::success;
}

}  // namespace shmq::cli
