// The shmq command. docs/commands.md describes it.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <exception>
#include <system_error>

#include "cli/help.hpp"
#include "cli/line_mode.hpp"
#include "cli/listening.hpp"
#include "cli/subcommands.hpp"
#include "commands/session.hpp"
#include "commands/table.hpp"
#include "console/options.hpp"
#include "console/output.hpp"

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
std::optional<console::ExitStatus> screen_command(const console::Options& options) {
  const std::vector<std::string_view> words(options.command.begin(), options.command.end());
  if (words.size() == 2 && words[1] == "--help" && needs_more_than_one_argument(words[0])) {
    console::print(stdout, redis_help(words[0]));
    return console::ExitStatus::success;
  }
  try {
    commands::Arguments arguments(words);
    if (!words.empty() && redis_help(words[0]).empty()) commands::take_command(arguments);
    return std::nullopt;
  } catch (const commands::Refusal& refusal) {
    console::print(stderr, commands::Failure{refusal.text()}, options.format);
    if (options.format == console::Format::text) console::print(stderr, suggestion_for(words[0]));
    return console::ExitStatus::failure;
  }
}

console::ExitStatus run(console::Options& options) {
  for (const Subcommand& subcommand : subcommands) {
    if (!options.command.empty() && options.command.front() == subcommand.name) {
      return subcommand.run(options);
    }
  }
  if (const auto status = screen_command(options)) return *status;
  commands::Session session(options.store, options.store_options);
  if (options.command.empty()) return run_lines(session, options.format);
  const std::vector<std::string_view> words(options.command.begin(), options.command.end());
  commands::Reply reply = session.execute(words);
  if (reply.failed()) {
    console::print(stderr, reply, options.format);
    return console::ExitStatus::failure;
  }
  print_reply(session, words, std::move(reply), options.format);
  Listening listening(session.subscriptions(), options.format);
  listening.for_ever();
  return listening.failed() ? console::ExitStatus::failure : console::ExitStatus::success;
}

console::ExitStatus run_command_line(int argc, const char* const* argv) {
  console::Options options;
  try {
    fill_closed_descriptors();
    std::variant<console::Options, console::ExitStatus> parsed =
        console::parse_options(argc, argv, help_footer);
    if (const auto* status = std::get_if<console::ExitStatus>(&parsed)) return *status;
    options = std::get<console::Options>(std::move(parsed));
    return run(options);
  } catch (const std::exception& error) {
    console::print(stderr, commands::Failure{std::string("ERR ") + error.what()}, options.format);
    return console::ExitStatus::failure;
  }
}

}  // namespace
}  // namespace shmq::cli

int main(int argc, char** argv) {
  try {
    return static_cast<int>(shmq::cli::run_command_line(argc, argv));
  } catch (const std::exception&) {
    // Not even standard error can be written.
    return static_cast<int>(shmq::console::ExitStatus::failure);
  }
}
