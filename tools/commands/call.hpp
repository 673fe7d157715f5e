// What a command's handler receives.
#pragma once

#include <optional>
#include <stop_token>

#include <shmq/subscriber.hpp>

#include "commands/arguments.hpp"
#include "commands/reply.hpp"
#include "commands/reply_budget.hpp"
#include "commands/suspension.hpp"

namespace shmq::commands {

class Keyspace;
class Subscriptions;

/// What a command runs with.
struct Call {
  Keyspace& keys;
  Arguments args;  ///< The words after the command's name. Their number fits the table.
  std::stop_token stop;
  Subscriptions& subscriptions;
  /// If set, a command that would block says so here, and returns.
  std::optional<Suspension>* suspension = nullptr;
  ReplyBudget budget{};
  /// If set, it is offered each message that the command publishes to a subscriber of this process.
  const HandOver* hand_over = nullptr;
  /// Whether GET may answer from shared memory, as Keys::view() does, and so without a checksum.
  bool views_strings = false;
};

}  // namespace shmq::commands
