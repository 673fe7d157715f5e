// The command line. A subcommand describes its words in a Syntax, which spares it CLI11, a header
// that is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <shmq/options.hpp>

#include "console/output.hpp"

namespace shmq::console {

enum class ExitStatus : std::uint8_t { success = 0, failure = 1, usage = 2 };

struct Options {
  std::string store = "default";
  bool store_is_named = false;
  StoreOptions store_options;
  bool mode_is_given = false;
  Format format = Format::text;
  /// The command's name and arguments. Empty for line mode.
  std::vector<std::string> command;
};

/// Reads the command line and the environment. After printing the help, the version or a usage
/// error it returns the status to exit with. `help_footer` gives the end of the help.
std::variant<Options, ExitStatus> parse_options(int argc, const char* const* argv,
                                                std::string (*help_footer)());

/// An option such as `--lease`, or an operand such as `STREAM`.
struct Parameter {
  std::string name;
  std::string value;  ///< What the help calls an option's value. Empty for a flag or an operand.
  std::string help;
  /// Throws std::invalid_argument, with the remedy, to refuse the word.
  std::function<void(const std::string&)> take;
  bool is_optional = false;  ///< For the last operand.
  bool is_repeated = false;  ///< For an optional one: it takes all the remaining words.
};

struct Syntax {
  std::string usage;  ///< What follows `shmq NAME [OPTIONS]`.
  std::string description;
  std::vector<Parameter> operands{};
  std::vector<Parameter> options{};
  /// If set, a program and its arguments must follow `--`, and go here untouched.
  std::vector<std::string>* program = nullptr;
  /// If set, an unexpected word is not repeated, since it could be a password.
  bool may_hold_secrets = false;
};

/// Reads `options.command`, in which `--store` and the other common options may stand too. After
/// printing the help or a usage error it returns the status to exit with.
std::optional<ExitStatus> parse_subcommand(const Syntax& syntax, Options& options);

}  // namespace shmq::console
