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
ExitStatus run_configure(Options& options);
ExitStatus run_create(Options& options);
ExitStatus run_doctor(Options& options);
ExitStatus run_help(Options& options);
ExitStatus run_inspect(Options& options);
ExitStatus run_ls(Options& options);
ExitStatus run_metrics(Options& options);
ExitStatus run_put(Options& options);
ExitStatus run_rm(Options& options);
ExitStatus run_serve(Options& options);
ExitStatus run_snapshot(Options& options);
ExitStatus run_sync(Options& options);
ExitStatus run_tail(Options& options);
ExitStatus run_top(Options& options);
ExitStatus run_work(Options& options);

inline constexpr auto subcommands = std::to_array<Subcommand>({
    {"bridge", "Copy a stream to or from Redis or Valkey", run_bridge},
    {"configure", "Change a stream's capacity and policy, or a store's mode and sync",
     run_configure},
    {"create", "Create a store or a stream, with its settings", run_create},
    {"doctor", "Check a store and its surroundings, or repair it", run_doctor},
    {"help", "Describe a command", run_help},
    {"inspect", "Show who is behind, who is dead, and what holds the room in a key", run_inspect},
    {"ls", "List the keys of a store, or the stores", run_ls},
    {"metrics", "Print figures in Prometheus's text format", run_metrics},
    {"put", "Add lines or JSON Lines from standard input", run_put},
    {"rm", "Remove a store", run_rm},
    {"serve", "Serve a store to Redis clients", run_serve},
    {"snapshot", "Save a live store in a file, or load one", run_snapshot},
    {"sync", "Write a store to its disk now, or show or set when that happens", run_sync},
    {"tail", "Print or follow a stream's entries", run_tail},
    {"top", "Watch rates, lag and fill, live", run_top},
    {"work", "Run a program for each entry that a group delivers", run_work},
});

/// An option such as `--lease`, or an operand such as `STREAM`.
struct Parameter {
  std::string name;
  std::string value;  ///< What the help calls an option's value. Empty for a flag or an operand.
  std::string help;
  /// Throws std::invalid_argument, with the remedy, to refuse the word.
  std::function<void(const std::string&)> take;
  bool is_optional = false;  ///< For the last operand.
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

// For Parameter::take.
/// A number and a unit, such as `250ms` or `1.5h`.
Duration parse_duration(const std::string& text);
/// Bytes, with a unit such as `MiB` or `g`, each a power of 1024.
std::uint64_t parse_size(const std::string& text);
std::uint64_t parse_number(const std::string& text, std::uint64_t least, std::uint64_t most);

}  // namespace shmq::cli
