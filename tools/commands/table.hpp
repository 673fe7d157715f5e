// The one table of commands, for every front end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "commands/call.hpp"

namespace shmq::commands {

/// For a command that takes any number of arguments.
inline constexpr std::size_t many = SIZE_MAX;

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
  /// As Redis's errors spell it: `xgroup|create`.
  [[nodiscard]] std::string full_name() const;
  /// Throws Refusal unless a RESP2 client may run it while it has subscriptions.
  void check_allowed_while_subscribed() const;
};

std::span<const Command> command_table() noexcept;

/// Finds commands in a table, which must outlive it. Of two equal names the first counts.
class CommandIndex {
 public:
  explicit CommandIndex(std::span<const Command> commands);

  /// Takes a command's name off the front of `words`. Throws Refusal if there is no such command,
  /// or if it takes another number of arguments.
  const Command& take(Arguments& words) const;

 private:
  /// The slot that has this name, or the empty one where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view name) const noexcept;

  std::span<const Command> commands_;
  // An open-addressed table, mostly empty. std::unordered_map took a tenth of a short command's
  // time.
  std::vector<const Command*> by_name_;
};

/// CommandIndex::take() on command_table().
const Command& take_command(Arguments& words);

}  // namespace shmq::commands
