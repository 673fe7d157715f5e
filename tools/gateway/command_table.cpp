#include "gateway/command_table.hpp"

#include <algorithm>

namespace shmq::gateway {
namespace {

using commands::Command;

std::vector<Command> all_commands(std::span<const OwnCommand> own_commands) {
  std::vector<Command> all;
  all.reserve(own_commands.size() + commands::command_table().size());
  for (const OwnCommand& own : own_commands) {
    all.push_back(
        {own.name, own.subcommand, own.min_arguments, own.max_arguments, nullptr, own.syntax});
  }
  for (const Command& shared : commands::command_table()) {
    const auto replaces_it = [&](const OwnCommand& own) {
      return own.name == shared.name && own.subcommand == shared.subcommand;
    };
    if (std::ranges::none_of(own_commands, replaces_it)) all.push_back(shared);
  }
  return all;
}

Role role_of(const Command& command) {
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, command.name) != 0;
  };
  if (command.name.ends_with("SUBSCRIBE")) return Role::subscribes;
  if (is_among({"XADD", "LPUSH", "RPUSH", "LMOVE", "BLMOVE", "RPOPLPUSH", "BRPOPLPUSH", "RENAME",
                "XGROUP", "DEL", "UNLINK"})) {
    return Role::feeds;
  }
  const bool reads = is_among(
      {"XLEN",   "XRANGE", "XREVRANGE",  "XREAD",       "XINFO",  "XPENDING", "LLEN",   "LINDEX",
       "LRANGE", "GET",    "MGET",       "STRLEN",      "TTL",    "PTTL",     "EXISTS", "TYPE",
       "KEYS",   "SCAN",   "EXPIRETIME", "PEXPIRETIME", "DBSIZE", "PING",     "PUBSUB", "CONFIG"});
  return reads ? Role::reads : Role::writes;
}

}  // namespace

CommandTable::CommandTable(std::span<const OwnCommand> own_commands)
    : commands_(all_commands(own_commands)), index_(commands_) {
  specs_.reserve(commands_.size());
  for (const Command& command : commands_) {
    if (specs_.size() < own_commands.size()) {
      const OwnCommand& own = own_commands[specs_.size()];
      specs_.push_back({command, own.role, own.run});
    } else {
      specs_.push_back({command, role_of(command), nullptr});
    }
  }
}

}  // namespace shmq::gateway
