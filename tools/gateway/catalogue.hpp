// The commands that a client may send: the shared table, and those about connections and servers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "commands/table.hpp"

namespace shmq::gateway {

class Client;

using commands::Arguments;
using commands::Reply;
using commands::Words;

/// What a command does, as far as a connection cares.
enum class Role : std::uint8_t {
  reads,
  writes,
  feeds,        ///< Writes, and may end a wait on the key in its first or second argument.
  subscribes,   ///< Or unsubscribes. Its replies are pushes.
  logs_in,      ///< Needs no password.
  escapes,      ///< Always runs at once.
  transacts,    ///< Runs at once inside a transaction.
  executes,     ///< EXEC.
  administers,  ///< Any other of the gateway's own.
};

struct Verb {
  const commands::Command& command;
  Role role;
  /// Null for those of the shared table.
  Reply (*run)(Client&, Arguments&);
};

class Catalogue {
 public:
  Catalogue();
  Catalogue(const Catalogue&) = delete;
  Catalogue& operator=(const Catalogue&) = delete;

  /// As commands::CommandIndex::take().
  const Verb& take(Arguments& words) const {
    return verbs_[static_cast<std::size_t>(&index_.take(words) - commands_.data())];
  }
  [[nodiscard]] std::span<const Verb> verbs() const noexcept { return verbs_; }

 private:
  std::vector<commands::Command> commands_;
  commands::CommandIndex index_;
  std::vector<Verb> verbs_;  // One for each command.
};

// connection_commands.cpp
Reply auth(Client& client, Arguments& args);
Reply client_getname(Client& client, Arguments& args);
Reply client_id(Client& client, Arguments& args);
Reply client_info(Client& client, Arguments& args);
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
Reply set_settings(Client& client, Arguments& args);

/// The release of Redis whose commands these are. Clients choose their commands by it.
inline constexpr std::string_view redis_version = "8.8.0";

}  // namespace shmq::gateway
