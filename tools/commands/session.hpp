// Runs Redis commands on a store. A front end supplies the words and presents the replies.
#pragma once

#include <stop_token>
#include <string>

#include <shmq/options.hpp>

#include "commands/arguments.hpp"
#include "commands/keyspace.hpp"
#include "commands/reply.hpp"
#include "commands/subscriptions.hpp"
#include "commands/table.hpp"

namespace shmq::commands {

/// Runs a command, and again if its key is deleted meanwhile. Throws Refusal or shmq::Error.
Reply run_command(const Command& command, const Call& call);

/// What a client is told, in Redis's words where it has any.
Failure failure_of(const Refusal& refusal);
Failure failure_of(const Error& error);

/// One thread at a time.
class Session {
 public:
  /// Opens the store, and throws as Store::open() does.
  Session(std::string store, StoreOptions options);

  /// Runs one command, whose name is the first word. An error is a reply like any other. `stop`
  /// ends a blocking command as its timeout would.
  Reply execute(Words words, const std::stop_token& stop = {});

  /// Holds the further replies of a command that has several, and the messages that have come.
  [[nodiscard]] Subscriptions& subscriptions() noexcept { return subscriptions_; }

  [[nodiscard]] Keyspace& keys() noexcept { return keys_; }

 private:
  Reply run(Words words, const std::stop_token& stop);

  std::string store_;
  StoreOptions options_;
  Keyspace keys_;
  Subscriptions subscriptions_;
};

}  // namespace shmq::commands
