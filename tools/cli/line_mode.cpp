#include "cli/line_mode.hpp"

#include <unistd.h>

#include <optional>

#include "cli/help.hpp"
#include "cli/listening.hpp"
#include "cli/prompt.hpp"
#include "cli/subcommands.hpp"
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
    auto split = common::split_line(line.text);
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
    commands::Reply reply;
    std::string suggestion;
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
      reply = session.execute(words);
      if (prompt && reply.failed()) suggestion = suggestion_for(words[0]);
    } else {
      reply = std::get<commands::Failure>(parsed);
    }
    failed = failed || reply.failed();
    console::print(stdout, reply, format);
    if (!suggestion.empty()) console::print(stdout, suggestion);
    listening.print_due();
  }
  return (failed || listening.failed()) && !interactive ? console::ExitStatus::failure
                                                        : console::ExitStatus::success;
}

}  // namespace shmq::cli
