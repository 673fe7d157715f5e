#include "console/options.hpp"

#include <algorithm>
#include <stdexcept>

#include <CLI/CLI.hpp>

#include "common/text.hpp"

namespace shmq::console {
namespace {

unsigned parse_mode(const std::string& text) {
  const auto mode = common::parse_whole<unsigned>(text, 8);
  if (!mode || *mode > 0777) {
    throw CLI::ValidationError("--mode", "expected octal permission bits, such as 660");
  }
  return *mode;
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
    app.exit(CLI::ParseError(common::printable(error.what()), error.get_exit_code()));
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
  const bool repeats = !syntax.operands.empty() && syntax.operands.back().is_repeated;
  for (const std::string& word : app.remaining()) {
    if (!repeats || word.starts_with('-')) throw unexpected(word);
    take(syntax.operands.back(), word);
  }

  // Operands that begin with a dash follow a `--` of their own, all together.
  auto rest = dashes == words.end() ? dashes : dashes + 1;
  const bool late = !syntax.operands.empty() && app.count(syntax.operands.front().name) == 0;
  for (const Parameter& operand : syntax.operands) {
    if (app.count(operand.name) != 0 || (operand.is_optional && rest == words.end())) continue;
    if (!late || rest == words.end()) throw usage_error(operand.name + " is missing");
    take(operand, *rest++);
  }
  while (repeats && rest != words.end()) take(syntax.operands.back(), *rest++);
  if (syntax.program == nullptr) {
    if (rest != words.end()) throw unexpected(*rest);
    return;
  }
  if (late && (rest == words.end() || *rest++ != "--")) throw usage_error("too few operands");
  if (rest == words.end()) throw usage_error("the program is missing");
  syntax.program->assign(rest, words.end());
}

}  // namespace

std::variant<Options, ExitStatus> parse_options(int argc, const char* const* argv,
                                                std::string (*help_footer)()) {
  Options options;
  CLI::App app("Redis Streams in shared memory, with no server.", "shmq");
  app.formatter(std::make_shared<HelpFormatter>("shmq [OPTIONS] [COMMAND [ARGS...]]"));
  declare(app, options);
  app.footer(help_footer);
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

}  // namespace shmq::console
