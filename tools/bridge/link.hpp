// The way to whichever server has the stream now: logs in, follows a cluster's redirections, and
// tells errors that pass from those that do not.
//
// A command is never repeated. Any trouble ends the connection, and with it any open transaction,
// and the caller starts again by asking the server what it has.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <vector>

#include "bridge/connection.hpp"

namespace shmq::bridge {

/// The next connection goes to another node, which is likely to work.
struct Redirection : Outage {
  using Outage::Outage;
};

/// A name from a user or a server, made fit for a terminal.
std::string quote(std::string_view name);

/// Calls throw Outage, Stopped, or std::runtime_error for a refusal that will not pass.
class Link {
 public:
  Link(const Server& server, const Waiter& waiter);

  /// Drops the connection, if any, and makes another.
  void connect();
  /// After an outage: tries another node of the cluster next, if one is known.
  void move_on();
  /// If the slot's owner has sent us elsewhere for the time being, goes back to ask again.
  void confirm_route();

  /// Adds a command to the pipeline. reply() passes over the answer to one that was told.
  void ask(Words command);
  void tell(Words command);
  /// Sends the pipeline so far and then these encoded commands, as if told, inside a transaction.
  void tell_encoded(std::string_view bytes, std::size_t commands);
  void flush();
  /// The answer to the oldest command that was asked. Of errors, only "no such key" is returned.
  [[nodiscard]] Reply reply(Strings strings = Strings::keep);
  /// Throws for an error, as reply() does. For the parts of a transaction's answer.
  void check(const redisReply& reply);

  /// The node in use.
  [[nodiscard]] std::string node() const;

 private:
  void log_in();
  void learn_nodes();
  [[noreturn]] void redirect(std::string_view error);
  [[nodiscard]] Reply call(Words command);

  const Server& server_;
  const Waiter& waiter_;
  std::vector<Address> nodes_;     // The next to try is first.
  Address node_;                   // Taken to own the slot.
  std::optional<Address> detour_;  // Where its ASK pointed.
  std::optional<Connection> connection_;
  std::string pipeline_;
  std::size_t told_ = 0;           // Since the last command that was asked.
  std::deque<std::size_t> asked_;  // For each, how many answers to pass over first.
  bool is_in_transaction_ = false;
};

}  // namespace shmq::bridge
