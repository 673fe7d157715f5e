// shmq bridge. docs/other-hosts.md describes it.
#include "bridge/bridge.hpp"

#include <stdexcept>

#include "cli/stop_signals.hpp"
#include "cli/subcommands.hpp"
#include "common/password.hpp"

namespace shmq::cli {
namespace {

constexpr const char* bridge_usage = "push STREAM URL | pull URL STREAM";

struct Request {
  std::string direction;
  std::string from;
  std::string to;
  std::optional<std::string> key;
  std::optional<std::string> password_file;
  common::TlsFiles tls;
  bool verifies = true;
  bridge::Job job;
};

console::Syntax syntax_for(Request& request) {
  const auto into = [](auto& place) { return [&place](const std::string& word) { place = word; }; };
  bridge::Job& job = request.job;
  return {
      .usage = bridge_usage,
      .description =
          "Copies a stream to or from Redis or Valkey, continuously.\n"
          "URL is redis://[USER@]HOST[:PORT][/DB], the same with rediss:// for TLS, or\n"
          "unix://[USER@]/PATH.",
      .operands = {{"DIRECTION", "", "push or pull", into(request.direction)},
                   {"FROM", "", "The STREAM to push, or the URL to pull from", into(request.from)},
                   {"TO", "", "The URL to push to, or the STREAM to pull into", into(request.to)}},
      .options = {{"--key", "NAME", "The remote stream (the local one's name)", into(request.key)},
                  {"--password-file", "PATH", "In place of $SHMQ_BRIDGE_PASSWORD",
                   into(request.password_file)},
                  {"--tls-ca", "PATH", "Trust these authorities, in place of the system's",
                   into(request.tls.authorities)},
                  {"--tls-cert", "PATH", "A certificate to show the server",
                   into(request.tls.certificate)},
                  {"--tls-key", "PATH", "Its private key, if that is not in the same file",
                   into(request.tls.key)},
                  {"--tls-no-verify", "", "Accept any certificate, and so any impostor",
                   [&request](const std::string& /*word*/) { request.verifies = false; }},
                  {"--allow-gaps", "", "Report lost entries and go on",
                   [&job](const std::string& /*word*/) { job.allow_gaps = true; }},
                  {"--origin", "NAME", "push: the server assigns IDs, and entries carry this name",
                   into(job.origin)},
                  {"--name", "GROUP", "push: the group that holds unsent entries",
                   into(job.group)}},
      .may_hold_secrets = true};
}

// No message repeats an argument, since it could be a misplaced password.
void complete(Request& request) {
  bridge::Job& job = request.job;
  const bool is_push = request.direction == "push";
  job.stream = is_push ? request.from : request.to;
  if ((!is_push && request.direction != "pull") || job.stream.starts_with("redis://") ||
      job.stream.starts_with("rediss://") || job.stream.starts_with("unix://")) {
    throw std::invalid_argument(std::string("expected ") + bridge_usage);
  }
  if (!is_push && (job.origin || job.group)) {
    throw std::invalid_argument("--origin and --name are only for push");
  }
  if (job.origin == "" || job.group == "") {
    throw std::invalid_argument("--origin and --name cannot be empty");
  }
  job.key = request.key.value_or(job.stream);
  job.server = bridge::parse_url(is_push ? request.to : request.from);
  if (job.server.tls) {
    if (request.tls.authorities && !request.verifies) {
      throw std::invalid_argument("--tls-no-verify would ignore --tls-ca; choose one");
    }
    job.server.tls->context = common::make_tls_context(common::TlsSide::client, request.tls);
    job.server.tls->verifies = request.verifies;
  } else if (request.tls.any() || !request.verifies) {
    throw std::invalid_argument("the options for TLS need a URL that begins with rediss://");
  }
  job.server.password = common::read_password(request.password_file, bridge::password_variable);
  if (!job.server.user.empty() && job.server.password.empty()) {
    throw std::invalid_argument(
        "the URL names a user, whose password must be in SHMQ_BRIDGE_PASSWORD or --password-file");
  }
}

}  // namespace

console::ExitStatus run_bridge(console::Options& options) {
  Request request;
  if (const auto status = console::parse_subcommand(syntax_for(request), options)) return *status;
  request.job.notify = [&](const std::string& line) {
    console::notify("bridge", line, options.format);
  };
  try {
    complete(request);
  } catch (const std::exception& refusal) {
    request.job.notify(refusal.what());
    return console::ExitStatus::usage;
  }
  StopSignals signals;
  const Store store = Store::open(options.store, options.store_options);
  const auto copy = request.direction == "push" ? bridge::push : bridge::pull;
  copy(store, request.job, signals.source().get_token());
  return console::ExitStatus::success;
}

}  // namespace shmq::cli
