// The commands that only the gateway has, which are about connections and the server.
#pragma once

#include "gateway/command_table.hpp"

namespace shmq::gateway {

/// The name, arity and handler of each command below.
std::span<const OwnCommand> gateway_commands() noexcept;

// connection_commands.cpp
Reply auth(Client& client, Arguments& args);
Reply client_getname(Client& client, Arguments& args);
Reply client_id(Client& client, Arguments& args);
Reply client_info(Client& client, Arguments& args);
Reply client_kill(Client& client, Arguments& args);
Reply client_list(Client& client, Arguments& args);
Reply client_reply(Client& client, Arguments& args);
Reply client_setinfo(Client& client, Arguments& args);
Reply client_setname(Client& client, Arguments& args);
Reply client_unblock(Client& client, Arguments& args);
Reply discard(Client& client, Arguments& args);
Reply echo(Client& client, Arguments& args);
Reply hello(Client& client, Arguments& args);
Reply multi(Client& client, Arguments& args);
Reply quit(Client& client, Arguments& args);
Reply reset(Client& client, Arguments& args);
Reply select_database(Client& client, Arguments& args);
Reply unwatch(Client& client, Arguments& args);
Reply watch(Client& client, Arguments& args);

// server_commands.cpp
Reply describe_commands(Client& client, Arguments& args);
Reply function_flush(Client& client, Arguments& args);
Reply get_settings(Client& client, Arguments& args);
Reply info(Client& client, Arguments& args);
Reply reset_statistics(Client& client, Arguments& args);
Reply set_settings(Client& client, Arguments& args);

/// The release of Redis whose commands these are. Clients choose their commands by it.
inline constexpr std::string_view redis_version = "8.8.0";

}  // namespace shmq::gateway
