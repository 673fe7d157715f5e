// The commands that a client may send: the shared table, and those about connections and servers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "commands/table.hpp"

namespace shmq::gateway {

class Client;  // The table stores handlers that take a client, but never calls them.

using commands::Arguments;
using commands::Reply;
using commands::Words;

/// What a command does, as far as a connection cares.
enum class Role : std::uint8_t {
  reads,
  writes,
  feeds,  ///< Writes, and may end a wait on the key in its first or second argument.
  publishes,
  subscribes,   ///< Subscribes or unsubscribes. Its replies are pushes.
  logs_in,      ///< Needs no password.
  escapes,      ///< Always runs at once.
  transacts,    ///< Runs at once inside a transaction.
  executes,     ///< EXEC.
  administers,  ///< Any other of the gateway's own.
};

/// What a command writes, as far as the order on a disk cares.
enum class Write : std::uint8_t {
  nothing,
  addition,  ///< Adds entries or elements.
  string,    ///< Sets a string or a deadline.
  removal,   ///< Takes, acknowledges or deletes. Losing it only brings something back.
  other,
};

/// Whether a client's write may run while its last one is unsynced, and so may survive without it.
inline bool may_overtake(Write next, Write unsynced) noexcept {
  return next == Write::nothing || unsynced == Write::nothing || unsynced == Write::removal ||
         (next == unsynced && next != Write::other);
}

/// A command that the gateway runs itself. It replaces a shared command of the same name.
struct OwnCommand {
  std::string_view name;
  std::string_view subcommand;
  std::size_t min_arguments;
  std::size_t max_arguments;
  Reply (*run)(Client&, Arguments&);
  std::string_view syntax;
  Role role = Role::administers;
};

struct CommandSpec {
  const commands::Command& command;
  Role role;
  Write write;
  /// Null for those of the shared table.
  Reply (*run)(Client&, Arguments&);
};

class CommandTable {
 public:
  explicit CommandTable(std::span<const OwnCommand> own_commands);
  CommandTable(const CommandTable&) = delete;
  CommandTable& operator=(const CommandTable&) = delete;

  /// As commands::CommandIndex::take().
  const CommandSpec& take(Arguments& words) const {
    return specs_[static_cast<std::size_t>(&index_.take(words) - commands_.data())];
  }
  [[nodiscard]] std::span<const CommandSpec> specs() const noexcept { return specs_; }

 private:
  std::vector<commands::Command> commands_;
  commands::CommandIndex index_;
  std::vector<CommandSpec> specs_;  // One for each command.
};

}  // namespace shmq::gateway
