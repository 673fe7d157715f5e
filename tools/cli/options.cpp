#include "cli/options.hpp"

#include <charconv>

#include <CLI/CLI.hpp>

#include "commands/table.hpp"

namespace shmq::cli {
namespace {

std::string help_footer() {
  std::string text = "Commands, in any letter case:\n";
  for (const commands::Command& command : commands::command_table()) {
    text += "  " + command.usage() + '\n';
  }
  return text +
         "\nOptions go before the command. With no command, shmq reads one command a line from\n"
         "standard input. In a shell, quote '*', '$' and '>':\n"
         "  shmq XADD orders '*' user 42\n"
         "  shmq XRANGE orders - +";
}

unsigned parse_mode(const std::string& text) {
  unsigned mode = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, mode, 8);
  if (error != std::errc{} || stop != end || mode > 0777) {
    throw CLI::ValidationError("--mode", "expected octal permission bits, such as 660");
  }
  return mode;
}

void declare(CLI::App& app, Options& options) {
  app.add_option("--store", options.store, "A name under /dev/shm, or a path with a slash")
      ->type_name("STORE")
      ->envname("SHMQ_STORE")
      ->capture_default_str();
  app.add_flag_callback(
      "--json", [&] { options.format = Format::json; }, "Print each reply as one line of JSON");
  app.add_option_function<std::string>(
         "--mode", [&](const std::string& text) { options.store_options.mode = parse_mode(text); },
         "Permissions of a new store's files (600); group or other bits declare it shared")
      ->type_name("OCTAL");
  app.add_option_function<std::string>(
         "--group", [&](const std::string& name) { options.store_options.group = name; },
         "The Unix group that owns a new store's files")
      ->type_name("GROUP");
  app.set_version_flag("--version", "shmq " SHMQ_VERSION);
  app.prefix_command();  // Everything from the command's name on is left alone.
  app.footer(help_footer);
}

// CLI11 leaves an option that it does not know in front of the command.
std::vector<std::string> command_words(const CLI::App& app) {
  std::vector<std::string> words = app.remaining();
  if (words.empty() || !words.front().starts_with('-')) return words;
  if (words.front() != "--") throw CLI::ExtrasError({words.front()});
  words.erase(words.begin());
  return words;
}

class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: shmq [OPTIONS] [COMMAND [ARGS...]]\n";
  }
};

}  // namespace

std::variant<Options, ExitStatus> parse_options(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Redis Streams in shared memory, with no server.", "shmq");
  app.formatter(std::make_shared<HelpFormatter>());
  declare(app, options);
  try {
    app.parse(argc, argv);
    options.command = command_words(app);
    return options;
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(stdout, text.str());
    return ExitStatus::success;
  } catch (const CLI::ParseError& error) {
    app.exit(error);
    return ExitStatus::usage;
  }
}

}  // namespace shmq::cli
