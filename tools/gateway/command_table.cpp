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

bool is_among(const Command& command, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, command.name) != 0;
}

Role role_of(const Command& command) {
  if (command.name.ends_with("PUBLISH")) return Role::publishes;
  if (command.name.ends_with("SUBSCRIBE")) return Role::subscribes;
  if (is_among(command, {"XADD", "LPUSH", "RPUSH", "LMOVE", "BLMOVE", "RPOPLPUSH", "BRPOPLPUSH",
                         "RENAME", "RENAMENX", "DELEX", "XGROUP", "DEL", "UNLINK"})) {
    return Role::feeds;
  }
  const bool reads = is_among(
      command, {"LPOS",        "TIME",   "XLEN",   "XRANGE", "XREVRANGE", "XREAD", "XINFO",
                "XPENDING",    "LLEN",   "LINDEX", "LRANGE", "GET",       "MGET",  "STRLEN",
                "TTL",         "PTTL",   "EXISTS", "TYPE",   "KEYS",      "SCAN",  "EXPIRETIME",
                "PEXPIRETIME", "DBSIZE", "PING",   "PUBSUB", "CONFIG"});
  return reads ? Role::reads : Role::writes;
}

Write write_of(const Command& command, Role role) {
  if (role != Role::writes && role != Role::feeds) return Write::nothing;
  if (is_among(command, {"XADD", "LPUSH", "RPUSH", "LPUSHX", "RPUSHX"})) return Write::addition;
  if (is_among(command,
               {"XREADGROUP", "XACK",   "XACKDEL", "XNACK",     "XCLAIM",     "XAUTOCLAIM", "XDEL",
                "XDELEX",     "XTRIM",  "LPOP",    "RPOP",      "BLPOP",      "BRPOP",      "LMPOP",
                "BLMPOP",     "LMOVE",  "BLMOVE",  "RPOPLPUSH", "BRPOPLPUSH", "LREM",       "LTRIM",
                "DEL",        "UNLINK", "GETDEL",  "DELEX"})) {
    return Write::removal;
  }
  const auto has = [&](std::string_view part) {
    return command.name.find(part) != std::string::npos;
  };
  const bool sets = (has("SET") && !command.name.starts_with('X')) || has("INCR") || has("DECR") ||
                    has("EXPIRE") || is_among(command, {"PERSIST", "APPEND", "GETEX"});
  return sets ? Write::string : Write::other;
}

}  // namespace

CommandTable::CommandTable(std::span<const OwnCommand> own_commands)
    : commands_(all_commands(own_commands)), index_(commands_) {
  specs_.reserve(commands_.size());
  for (const Command& command : commands_) {
    if (specs_.size() < own_commands.size()) {
      const OwnCommand& own = own_commands[specs_.size()];
      specs_.push_back({command, own.role, Write::nothing, own.run});
    } else {
      const Role role = role_of(command);
      specs_.push_back({command, role, write_of(command, role), nullptr});
    }
  }
}

}  // namespace shmq::gateway
