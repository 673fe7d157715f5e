#include "cli/help.hpp"

#include <algorithm>
#include <numeric>

#include "cli/subcommands.hpp"
#include "commands/table.hpp"
#include "common/text.hpp"

namespace shmq::cli {
namespace {

using commands::is_keyword;

std::vector<std::string_view> all_names() {
  std::vector<std::string_view> names;
  names.reserve(subcommands.size() + commands::command_table().size());
  for (const Subcommand& subcommand : subcommands) names.push_back(subcommand.name);
  for (const commands::Command& command : commands::command_table()) {
    if (std::ranges::count(names, command.name) == 0) names.push_back(command.name);
  }
  return names;
}

// How many letters must be added, dropped, changed, or swapped with a neighbour. Case is ignored.
std::size_t edits_between(std::string_view one, std::string_view other) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return (one[i - 1] | ' ') == (other[j - 1] | ' ');
  };
  std::vector edits(one.size() + 1, std::vector<std::size_t>(other.size() + 1));
  std::iota(edits[0].begin(), edits[0].end(), 0);
  for (std::size_t i = 1; i <= one.size(); ++i) {
    edits[i][0] = i;
    for (std::size_t j = 1; j <= other.size(); ++j) {
      edits[i][j] = std::min(
          {edits[i - 1][j] + 1, edits[i][j - 1] + 1, edits[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

}  // namespace

std::string help_footer() {
  std::string text = "shmq's own commands, each with a --help:\n";
  for (const Subcommand& subcommand : subcommands) {
    std::string name(subcommand.name);
    name.resize(std::max<std::size_t>(name.size() + 1, 12), ' ');
    text += "  " + name + std::string(subcommand.summary) + '\n';
  }
  text += "\nRedis's commands, in any letter case:\n";
  for (const commands::Command& command : commands::command_table()) {
    text += "  " + command.usage() + '\n';
  }
  return text +
         "\nOptions go before the command. With no command, shmq reads one command a line from\n"
         "standard input. In a shell, quote '*', '$' and '>':\n"
         "  shmq XADD orders '*' user 42\n"
         "  shmq XRANGE orders - +";
}

std::string redis_help(std::string_view name) {
  std::string text;
  for (const commands::Command& command : commands::command_table()) {
    if (is_keyword(name, command.name)) text += "Usage: " + command.usage() + '\n';
  }
  if (text.empty()) return text;
  return text +
         "\nAs in Redis, in any letter case. docs/commands.md lists the differences.\n"
         "In a shell, quote '*', '$' and '>'.\n";
}

bool needs_more_than_one_argument(std::string_view name) {
  return std::ranges::any_of(commands::command_table(), [&](const commands::Command& command) {
    return is_keyword(name, command.name) &&
           (command.min_arguments > 1 || command.max_arguments == 0 || !command.subcommand.empty());
  });
}

std::string suggestion_for(std::string_view name) {
  constexpr std::size_t longest = 24;
  if (name.size() < 2 || name.size() > longest || !redis_help(name).empty()) return "";
  std::size_t fewest = name.size() < 6 ? 1 : 2;
  std::vector<std::string_view> nearest;
  for (const std::string_view known : all_names()) {
    const std::size_t edits = edits_between(name, known);
    if (edits < fewest) nearest.clear();
    if (edits <= fewest) nearest.push_back(known);
    fewest = std::min(fewest, edits);
  }
  std::string text;
  for (const std::string_view known : nearest) {
    text.append(text.empty() ? "Did you mean " : " or ")
        .append(redis_help(known).empty() ? "shmq " : "")
        .append(known);
  }
  return text.empty() ? text : text + "?\n";
}

console::ExitStatus run_help(console::Options& options) {
  std::string name;
  bool names_only = false;
  const console::Syntax syntax{.usage = "[COMMAND]",
                               .description = "Describes one command, or lists them all.",
                               .operands = {{"COMMAND", "", "shmq's own, or Redis's",
                                             [&](const std::string& word) { name = word; }, true}},
                               .options = {{"--names", "", "Only the commands' names, one a line",
                                            [&](const std::string&) { names_only = true; }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  if (names_only) {
    for (const std::string_view known : all_names())
      console::print(stdout, std::string(known) + '\n');
    return console::ExitStatus::success;
  }
  if (name.empty())
    return std::get<console::ExitStatus>(
        console::parse_options(2, std::array{"shmq", "--help"}.data(), help_footer));
  const auto* const own = std::ranges::find(subcommands, name, &Subcommand::name);
  if (own != subcommands.end()) {
    options.command = {name, "--help"};
    return own->run(options);
  }
  const std::string text = redis_help(name);
  if (!text.empty()) {
    console::print(stdout, text);
    return console::ExitStatus::success;
  }
  console::print(stderr,
                 "There is no command '" + common::printable(name) + "'.\n" + suggestion_for(name));
  return console::ExitStatus::usage;
}

}  // namespace shmq::cli
