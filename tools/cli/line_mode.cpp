#include "cli/line_mode.hpp"

#include <unistd.h>

#include <csignal>
#include <optional>
#include <system_error>

#include "cli/help.hpp"
#include "cli/listening.hpp"
#include "cli/prompt.hpp"
#include "cli/subcommands.hpp"
#include "commands/popped.hpp"
#include "common/split_line.hpp"

namespace shmq::cli {
namespace {

std::variant<std::vector<std::string>, commands::Failure> words_of(const console::Line& line,
                                                                   std::uint64_t number) {
  std::string problem;
  if (line.too_long) {
    problem =
        "longer than " + std::to_string(console::max_line_bytes >> 20) + " MiB; split the entry";
  } else {
    auto split = common::split_line(line.text, common::StrayBackslash::refused);
    if (auto* words = std::get_if<std::vector<std::string>>(&split)) return std::move(*words);
    problem = common::describe(std::get<common::SplitError>(split));
  }
  return commands::Failure{"ERR line " + std::to_string(number) + ": " + problem};
}

bool asks_to_leave(commands::Words words) {
  return words.size() == 1 &&
         (commands::is_keyword(words[0], "QUIT") || commands::is_keyword(words[0], "EXIT"));
}

}  // namespace

void print_reply(commands::Session& session, commands::Words words, commands::Reply reply,
                 console::Format format) {
  if (reply.failed()) return console::print(stdout, reply, format);
  commands::Arguments arguments(words);
  const commands::Command& command = commands::take_command(arguments);
  if (!commands::is_pop(command)) return console::print(stdout, reply, format);
  const auto handler = std::signal(SIGPIPE, SIG_IGN);
  try {
    console::print(stdout, reply, format);
  } catch (const std::system_error& error) {
    auto popped = commands::Popped::from(command, arguments.rest(), std::move(reply));
    if (!popped) throw;
    std::string fate = "is back in its list";
    try {
      popped->put_back(session.keys());
      if (popped->has_set_aside)
        fate = "did not fit back, and is in the list '" + popped->aside() + "'";
    } catch (const Error& second) {
      fate = std::string("is lost: ") + second.what();
    }
    throw std::runtime_error(error.what() + ("; what was popped " + fate));
  }
  std::signal(SIGPIPE, handler);
}

console::ExitStatus run_lines(commands::Session& session, console::Format format) {
  const bool interactive = isatty(STDIN_FILENO) == 1;
  std::optional<Prompt> prompt;
  if (interactive && isatty(STDOUT_FILENO) == 1) prompt.emplace();
  Listening listening(session.subscriptions(), format);
  console::Input input([&] { listening.until_readable(STDIN_FILENO); });
  bool failed = false;
  for (std::uint64_t number = 1;; ++number) {
    // The editor would keep messages from being printed.
    const bool edits = prompt && !session.subscriptions().any();
    const std::optional<console::Line> line = edits ? prompt->read_line() : input.read_line();
    if (!line) {
      if (prompt) console::print(stdout, "\n");
      if (!interactive) listening.for_ever();
      break;
    }
    listening.print_due();
    const auto parsed = words_of(*line, number);
    if (const auto* owned = std::get_if<std::vector<std::string>>(&parsed)) {
      const std::vector<std::string_view> words(owned->begin(), owned->end());
      if (words.empty()) continue;
      if (asks_to_leave(words)) break;
      if (prompt && commands::is_keyword(words[0], "HELP")) {
        console::Options options;
        options.command = *owned;
        run_help(options);
        continue;
      }
      commands::Reply reply = session.execute(words);
      const bool has_failed = reply.failed();
      failed = failed || has_failed;
      print_reply(session, words, std::move(reply), format);
      if (prompt && has_failed) console::print(stdout, suggestion_for(words[0]));
    } else {
      failed = true;
      console::print(stdout, std::get<commands::Failure>(parsed), format);
    }
    listening.print_due();
  }
  return (failed || listening.failed()) && !interactive ? console::ExitStatus::failure
                                                        : console::ExitStatus::success;
}

}  // namespace shmq::cli
