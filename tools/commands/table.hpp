// The one table of commands, for every front end.
#pragma once

#include <cstddef>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "commands/arguments.hpp"
#include "commands/reply.hpp"

namespace shmq::commands {

class Keyspace;
class Subscriptions;

/// What a command runs with.
struct Call {
  Keyspace& keys;
  Arguments args;  ///< Those after the command's name. Their number fits the table.
  std::stop_token stop;
  Subscriptions& subscriptions;
};

struct Command {
  std::string_view name;
  std::string_view subcommand;  ///< Empty for most.
  std::size_t min_arguments;
  std::size_t max_arguments;
  /// Throws Refusal or shmq::Error. If it lets an error through that says a handle went stale, it
  /// has changed nothing, and is run again.
  Reply (*run)(Call&);
  std::string_view syntax;

  /// The name and syntax, for help texts.
  [[nodiscard]] std::string usage() const;
  /// Throws Refusal unless a RESP2 client may run it while it has subscriptions.
  void check_allowed_while_subscribed() const;
};

std::span<const Command> command_table() noexcept;

/// Takes a command's name off the front of `words`. Throws Refusal if there is no such command, or
/// if it takes another number of arguments.
const Command& take_command(Arguments& words);

}  // namespace shmq::commands
