// The commands that are shmq's own, not Redis's. Each is one file and one row here. It describes
// its words in a Syntax, which spares it CLI11, a header that is slow to compile.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options.hpp"

namespace shmq::cli {

struct Subcommand {
  std::string_view name;
  std::string_view summary;
  /// `options.command` begins with the name. What it throws is printed as an error.
  ExitStatus (*run)(Options& options);
};

ExitStatus run_bridge(Options& options);
ExitStatus run_work(Options& options);

inline constexpr auto subcommands = std::to_array<Subcommand>({
    {"bridge", "Copy a stream to or from Redis or Valkey", run_bridge},
    {"work", "Run a program for each entry that a group delivers", run_work},
});

/// An option such as `--lease`, or an operand such as `STREAM`.
struct Parameter {
  std::string name;
  std::string value;  ///< What the help calls an option's value. Empty for a flag or an operand.
  std::string help;
  /// Throws std::invalid_argument, with the remedy, to refuse the word.
  std::function<void(const std::string&)> take;
};

struct Syntax {
  std::string usage;  ///< What follows `shmq NAME [OPTIONS]`.
  std::string description;
  std::vector<Parameter> operands{};  ///< All are required.
  std::vector<Parameter> options{};
  /// If set, a program and its arguments must follow `--`, and go here untouched.
  std::vector<std::string>* program = nullptr;
  /// If set, an unexpected word is not repeated, since it could be a password.
  bool may_hold_secrets = false;
};

/// Reads `options.command`, in which `--store` and the other common options may stand too. After
/// printing the help or a usage error it returns the status to exit with.
std::optional<ExitStatus> parse_subcommand(const Syntax& syntax, Options& options);

// For Parameter::take.
/// A number and a unit, such as `250ms` or `1.5h`.
Duration parse_duration(const std::string& text);
std::uint64_t parse_number(const std::string& text, std::uint64_t least, std::uint64_t most);

}  // namespace shmq::cli
