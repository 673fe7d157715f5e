#include "gateway/handlers.hpp"

#include <array>

#include "gateway/client.hpp"
#include "gateway/hub.hpp"

namespace shmq::gateway {
namespace {

using commands::many;

Reply usages_of(const Client& client, std::string_view name) {
  commands::Array lines;
  for (const CommandSpec& spec : client.hub.command_table.specs()) {
    if (spec.command.name == name) lines.emplace_back(spec.command.usage());
  }
  return lines;
}

Reply client_help(Client& client, Arguments& /*args*/) { return usages_of(client, "CLIENT"); }
Reply function_help(Client& client, Arguments& /*args*/) { return usages_of(client, "FUNCTION"); }

constexpr auto gateway_table = std::to_array<OwnCommand>({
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
    {"CLIENT", "KILL", 1, many, client_kill,
     "address | [ID id] [ADDR address] [TYPE NORMAL|PUBSUB] [SKIPME YES|NO]"},
    {"CLIENT", "UNBLOCK", 1, 2, client_unblock, "id [TIMEOUT|ERROR]"},
    {"CLIENT", "REPLY", 1, 1, client_reply, "ON|OFF|SKIP"},
    {"CLIENT", "HELP", 0, 0, client_help, ""},
    {"COMMAND", "", 0, many, describe_commands, "[COUNT | LIST | INFO [name...] | DOCS [name...]]"},
    {"INFO", "", 0, many, info, "[section...]"},
    {"CONFIG", "GET", 1, many, get_settings, "pattern..."},
    {"CONFIG", "SET", 2, many, set_settings, "name value..."},
    {"CONFIG", "RESETSTAT", 0, 0, reset_statistics, ""},
    {"FUNCTION", "FLUSH", 0, 1, function_flush, "[SYNC|ASYNC]"},
    {"FUNCTION", "HELP", 0, 0, function_help, ""},
});

}  // namespace

std::span<const OwnCommand> gateway_commands() noexcept { return gateway_table; }

}  // namespace shmq::gateway
