#pragma once

#include <optional>
#include <string>

#include "console/input.hpp"

namespace shmq::cli {

/// The interactive prompt, with line editing, completion of commands and a history. There can be
/// only one.
class Prompt {
 public:
  Prompt();

  /// Empty at the end of the input.
  std::optional<console::Line> read_line();

 private:
  std::string history_file_;
};

}  // namespace shmq::cli
