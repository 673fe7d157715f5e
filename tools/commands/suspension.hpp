// What a blocking command waits for, told to a front end that cannot spare it a thread.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <shmq/id.hpp>
#include <shmq/options.hpp>

#include "commands/arguments.hpp"

namespace shmq::commands {

/// The command has taken nothing, and has answered as at its timeout. The front end keeps that
/// answer back, and runs the command again when a key may have more. The views are of its words.
struct Suspension {
  enum class Kind : std::uint8_t { list, stream, group };

  Kind kind;
  Words keys;
  Duration block;
  /// For Kind::stream: what must replace the last words from now on, since `$` is resolved once.
  std::vector<Id> after{};
  std::string_view group{};
  std::string_view consumer{};
  /// How soon to run it again even if nothing is added.
  Duration retry_after = forever;
};

}  // namespace shmq::commands
