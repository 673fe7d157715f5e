// The shmq command. docs/command.md describes it.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <exception>
#include <system_error>

#include "cli/help.hpp"
#include "cli/line_mode.hpp"
#include "cli/listening.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "commands/session.hpp"
#include "commands/table.hpp"

namespace shmq::cli {
namespace {

// A store's file must not take the place of a closed standard descriptor, or replies would be
// written into it. The stand-in is opened the wrong way round, so that using it still fails.
void fill_closed_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) != -1) continue;
    if (open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY) == -1) {
      throw std::system_error(errno, std::generic_category(), "cannot open /dev/null");
    }
  }
}

// Before the store is opened, so that a typing mistake does not create one.
std::optional<ExitStatus> screen_command(const Options& options) {
  const std::vector<std::string_view> words(options.command.begin(), options.command.end());
  if (words.size() == 2 && words[1] == "--help" && needs_more_than_one_argument(words[0])) {
    print(stdout, redis_help(words[0]));
    return ExitStatus::success;
  }
  try {
    commands::Arguments arguments(words);
    if (!words.empty() && redis_help(words[0]).empty()) commands::take_command(arguments);
    return std::nullopt;
  } catch (const commands::Refusal& refusal) {
    print(stderr, commands::Failure{refusal.text()}, options.format);
    if (options.format == Format::text) print(stderr, suggestion_for(words[0]));
    return ExitStatus::failure;
  }
}

ExitStatus run(Options& options) {
  for (const Subcommand& subcommand : subcommands) {
    if (!options.command.empty() && options.command.front() == subcommand.name) {
      return subcommand.run(options);
    }
  }
  if (const auto status = screen_command(options)) return *status;
  commands::Session session(options.store, options.store_options);
  if (options.command.empty()) return run_lines(session, options.format);
  const std::vector<std::string_view> words(options.command.begin(), options.command.end());
  const commands::Reply reply = session.execute(words);
  print(reply.failed() ? stderr : stdout, reply, options.format);
  if (reply.failed()) return ExitStatus::failure;
  Listening listening(session.subscriptions(), options.format);
  listening.for_ever();
  return listening.failed() ? ExitStatus::failure : ExitStatus::success;
}

ExitStatus run_command_line(int argc, const char* const* argv) {
  Options options;
  try {
    fill_closed_descriptors();
    std::variant<Options, ExitStatus> parsed = parse_options(argc, argv);
    if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
    options = std::get<Options>(std::move(parsed));
    return run(options);
  } catch (const std::exception& error) {
    print(stderr, commands::Failure{std::string("ERR ") + error.what()}, options.format);
    return ExitStatus::failure;
  }
}

}  // namespace
}  // namespace shmq::cli

int main(int argc, char** argv) {
  try {
    return static_cast<int>(shmq::cli::run_command_line(argc, argv));
  } catch (const std::exception&) {
    // Not even standard error can be written.
    return static_cast<int>(shmq::cli::ExitStatus::failure);
  }
}
