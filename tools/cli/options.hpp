#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <shmq/options.hpp>

#include "cli/output.hpp"

namespace shmq::cli {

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
/// error it returns the status to exit with.
std::variant<Options, ExitStatus> parse_options(int argc, const char* const* argv);

}  // namespace shmq::cli
