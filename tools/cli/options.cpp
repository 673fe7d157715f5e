#include "cli/options.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include <CLI/CLI.hpp>

#include "cli/subcommands.hpp"
#include "commands/table.hpp"

namespace shmq::cli {
namespace {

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

unsigned parse_mode(const std::string& text) {
  unsigned mode = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, mode, 8);
  if (error != std::errc{} || stop != end || mode > 0777) {
    throw CLI::ValidationError("--mode", "expected octal permission bits, such as 660");
  }
  return mode;
}

void declare_common(CLI::App& app, Options& options) {
  app.add_option("--store", options.store, "A name under /dev/shm, or a path with a slash")
      ->type_name("STORE")
      ->each([&](const std::string& /*name*/) { options.store_is_named = true; })
      ->capture_default_str();
  app.add_flag_callback(
      "--json", [&] { options.format = Format::json; }, "Print each reply as one line of JSON");
  app.add_option_function<std::string>(
         "--mode",
         [&](const std::string& text) {
           options.store_options.mode = parse_mode(text);
           options.mode_is_given = true;
         },
         "Permissions of a new store's files (600); group or other bits declare it shared")
      ->type_name("OCTAL");
  app.add_option_function<std::string>(
         "--group", [&](const std::string& name) { options.store_options.group = name; },
         "The Unix group that owns a new store's files")
      ->type_name("GROUP");
}

void declare(CLI::App& app, Options& options) {
  declare_common(app, options);
  app.get_option("--store")->envname("SHMQ_STORE");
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
  explicit HelpFormatter(std::string usage) : usage_(std::move(usage)) {}

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: " + usage_ + '\n';
  }

 private:
  std::string usage_;
};

// Prints the help, the version or the usage error with which `parse` ends, if it does.
std::optional<ExitStatus> reporting(const CLI::App& app, const std::function<void()>& parse) {
  try {
    parse();
    return std::nullopt;
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(stdout, text.str());
    return ExitStatus::success;
  } catch (const CLI::ParseError& error) {
    app.exit(CLI::ParseError(printable(error.what()), error.get_exit_code()));
    return ExitStatus::usage;
  }
}

void take(const Parameter& parameter, const std::string& word) {
  try {
    parameter.take(word);
  } catch (const std::invalid_argument& refusal) {
    throw CLI::ValidationError(parameter.name + " '" + word + "'", refusal.what());
  }
}

CLI::Option* declare(CLI::App& app, const Parameter& parameter) {
  if (parameter.name.starts_with('-') && parameter.value.empty()) {
    return app.add_flag_callback(
        parameter.name, [&] { take(parameter, ""); }, parameter.help);
  }
  return app
      .add_option_function<std::string>(
          parameter.name, [&](const std::string& word) { take(parameter, word); }, parameter.help)
      ->type_name(parameter.value);
}

// CLI11 never sees what follows `--`, since it would split a word such as `[a,b]`.
void parse_words(CLI::App& app, const Syntax& syntax, const std::vector<std::string>& words) {
  const auto usage_error = [&](const std::string& problem) {
    return CLI::ValidationError(problem + "; expected " + syntax.usage);
  };
  const auto unexpected = [&](const std::string& word) {
    return usage_error("unexpected " + (syntax.may_hold_secrets ? "argument" : "'" + word + "'"));
  };
  const auto dashes = std::find(words.begin(), words.end(), "--");
  app.allow_extras();
  app.parse(std::vector<std::string>(std::make_reverse_iterator(dashes), words.rend() - 1));
  if (app.remaining_size() != 0) throw unexpected(app.remaining().front());

  // Operands that begin with a dash follow a `--` of their own, all together.
  auto rest = dashes == words.end() ? dashes : dashes + 1;
  const bool late = !syntax.operands.empty() && app.count(syntax.operands.front().name) == 0;
  for (const Parameter& operand : syntax.operands) {
    if (app.count(operand.name) != 0 || (operand.is_optional && rest == words.end())) continue;
    if (!late || rest == words.end()) throw usage_error(operand.name + " is missing");
    take(operand, *rest++);
  }
  if (syntax.program == nullptr) {
    if (rest != words.end()) throw unexpected(*rest);
    return;
  }
  if (late && (rest == words.end() || *rest++ != "--")) throw usage_error("too few operands");
  if (rest == words.end()) throw usage_error("the program is missing");
  syntax.program->assign(rest, words.end());
}

std::optional<double> seconds_in(std::string text) {
  // CLI11 would take a unit alone for one of it, and a sign or `inf` too.
  if (text.find_first_of(".0123456789") != 0) return std::nullopt;
  std::map<std::string, double> units{
      {"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}};
  for (const auto& [word, unit] : std::map<std::string, std::string>{{"msec", "ms"},
                                                                     {"millisecond", "ms"},
                                                                     {"sec", "s"},
                                                                     {"second", "s"},
                                                                     {"min", "m"},
                                                                     {"minute", "m"},
                                                                     {"hr", "h"},
                                                                     {"hour", "h"},
                                                                     {"day", "d"}}) {
    units.insert({{word, units.at(unit)}, {word + 's', units.at(unit)}});
  }
  using Convert = CLI::AsNumberWithUnit;
  try {
    Convert(units, Convert::Options(Convert::CASE_INSENSITIVE | Convert::UNIT_REQUIRED))(text);
  } catch (const CLI::ValidationError&) {
    return std::nullopt;
  }
  return std::strtod(text.c_str(), nullptr);
}

}  // namespace

std::variant<Options, ExitStatus> parse_options(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Redis Streams in shared memory, with no server.", "shmq");
  app.formatter(std::make_shared<HelpFormatter>("shmq [OPTIONS] [COMMAND [ARGS...]]"));
  declare(app, options);
  const std::optional<ExitStatus> status = reporting(app, [&] {
    app.parse(argc, argv);
    options.command = command_words(app);
  });
  if (status) return *status;
  return options;
}

std::optional<ExitStatus> parse_subcommand(const Syntax& syntax, Options& options) {
  const std::string name = "shmq " + options.command.front();
  CLI::App app(syntax.description, name);
  app.formatter(std::make_shared<HelpFormatter>(name + " [OPTIONS] " + syntax.usage));
  for (const Parameter& operand : syntax.operands) declare(app, operand);
  for (const Parameter& option : syntax.options) declare(app, option);
  declare_common(app, options);
  return reporting(app, [&] { parse_words(app, syntax, options.command); });
}

Duration parse_duration(const std::string& text) {
  if (text == "0") return Duration::zero();
  const std::optional<double> seconds = seconds_in(text);
  if (!seconds) {
    throw std::invalid_argument(
        "expected one number and its unit, such as 250ms, 1.5s, 5m, 2h or 1d");
  }
  const std::chrono::duration<double> time(*seconds);
  if (time > std::chrono::years(100)) throw std::invalid_argument("expected at most 100 years");
  return std::chrono::round<Duration>(time);
}

// Not CLI11's AsNumberWithUnit, which rounds to six digits.
std::uint64_t parse_size(const std::string& text) {
  std::map<std::string, double> units{{"", 1}, {"b", 1}, {"byte", 1}, {"bytes", 1}};
  double scale = 1;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    scale *= 1024;
    for (const char* const ending : {"", "i", "b", "ib"}) units[letter + ending] = scale;
  }
  const std::string size = CLI::detail::to_lower(CLI::detail::trim_copy(text));
  const char* const end = size.data() + size.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(size.data(), end, number, std::chars_format::fixed);
  const auto unit = units.find(CLI::detail::trim_copy(std::string(stop, end)));
  if (error == std::errc{} && unit != units.end() && number >= 0 &&
      number * unit->second < 0x1p63) {
    return static_cast<std::uint64_t>(number * unit->second);
  }
  throw std::invalid_argument("expected one number and its unit, such as 512KiB, 64MiB or 1.5g");
}

std::uint64_t parse_number(const std::string& text, std::uint64_t least, std::uint64_t most) {
  std::uint64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end || number < least || number > most) {
    throw std::invalid_argument("expected a whole number from " + std::to_string(least) + " to " +
                                std::to_string(most));
  }
  return number;
}

}  // namespace shmq::cli
