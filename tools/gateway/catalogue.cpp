#include "gateway/catalogue.hpp"

#include <algorithm>
#include <array>

#include "gateway/client.hpp"
#include "gateway/hub.hpp"

namespace shmq::gateway {
namespace {

using commands::Command;

constexpr std::size_t many = SIZE_MAX;

struct OwnCommand {
  std::string_view name;
  std::string_view subcommand;
  std::size_t min_arguments;
  std::size_t max_arguments;
  Reply (*run)(Client&, Arguments&);
  std::string_view syntax;
  Role role = Role::administers;
};

Reply usages_of(const Client& client, std::string_view name) {
  commands::Array lines;
  for (const Verb& verb : client.hub.catalogue.verbs()) {
    if (verb.command.name == name) lines.emplace_back(verb.command.usage());
  }
  return lines;
}

Reply client_help(Client& client, Arguments& /*args*/) { return usages_of(client, "CLIENT"); }
Reply function_help(Client& client, Arguments& /*args*/) { return usages_of(client, "FUNCTION"); }

constexpr auto own_commands = std::to_array<OwnCommand>({
    {"HELLO", "", 0, many, hello, "[2|3 [AUTH user password] [SETNAME name]]", Role::logs_in},
    {"AUTH", "", 1, many, auth, "[user] password", Role::logs_in},
    {"QUIT", "", 0, many, quit, "", Role::escapes},
    {"RESET", "", 0, 0, reset, "", Role::escapes},
    {"ECHO", "", 1, 1, echo, "message"},
    {"SELECT", "", 1, 1, select_database, "0"},
    {"MULTI", "", 0, 0, multi, "", Role::transacts},
    {"EXEC", "", 0, 0, nullptr, "", Role::executes},
    {"DISCARD", "", 0, 0, discard, "", Role::transacts},
    {"WATCH", "", 1, many, watch, "key...", Role::transacts},
    {"UNWATCH", "", 0, 0, unwatch, ""},
    {"CLIENT", "ID", 0, 0, client_id, ""},
    {"CLIENT", "SETNAME", 1, 1, client_setname, "name"},
    {"CLIENT", "GETNAME", 0, 0, client_getname, ""},
    {"CLIENT", "SETINFO", 2, 2, client_setinfo, "LIB-NAME|LIB-VER value"},
    {"CLIENT", "INFO", 0, 0, client_info, ""},
    {"CLIENT", "LIST", 0, 0, client_list, ""},
    {"CLIENT", "UNBLOCK", 1, 2, client_unblock, "id [TIMEOUT|ERROR]"},
    {"CLIENT", "REPLY", 1, 1, client_reply, "ON|OFF|SKIP"},
    {"CLIENT", "HELP", 0, 0, client_help, ""},
    {"COMMAND", "", 0, many, describe_commands, "[COUNT | LIST | INFO [name...] | DOCS [name...]]"},
    {"INFO", "", 0, many, info, "[section...]"},
    {"CONFIG", "GET", 1, many, get_settings, "pattern..."},
    {"CONFIG", "SET", 2, many, set_settings, "name value..."},
    {"FUNCTION", "FLUSH", 0, 1, function_flush, "[SYNC|ASYNC]"},
    {"FUNCTION", "HELP", 0, 0, function_help, ""},
});

std::vector<Command> all_commands() {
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

Catalogue::Catalogue() : commands_(all_commands()), index_(commands_) {
  verbs_.reserve(commands_.size());
  for (const Command& command : commands_) {
    if (verbs_.size() < own_commands.size()) {
      const OwnCommand& own = own_commands.at(verbs_.size());
      verbs_.push_back({command, own.role, own.run});
    } else {
      verbs_.push_back({command, role_of(command), nullptr});
    }
  }
}

}  // namespace shmq::gateway
