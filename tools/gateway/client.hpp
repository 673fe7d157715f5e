// One client's conversation: bytes in, commands run, bytes out. It never waits for anything.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/popped.hpp"
#include "commands/subscriptions.hpp"
#include "gateway/byte_queue.hpp"
#include "gateway/command_table.hpp"
#include "gateway/event_loop.hpp"
#include "gateway/hub.hpp"
#include "gateway/reply_writer.hpp"
#include "gateway/request_parser.hpp"

namespace shmq::gateway {

enum class Replies : std::uint8_t { on, off, skip_next, skip_this };

/// What a client has chosen, and RESET forgets.
struct Preferences {
  Protocol protocol = Protocol::resp2;
  Replies replies = Replies::on;
  bool has_logged_in = false;
  std::string name{};
};

/// The commands since MULTI.
struct Transaction {
  std::string requests{};  ///< As they came.
  std::size_t count = 0;
  bool is_doomed = false;
};

/// The connected clients by ID. Each client adds and removes itself.
using Clients = std::map<std::uint64_t, Client*>;

class Client final : public Waiter, public SyncWaiter {
 public:
  Client(Hub& shared, Clients& all, Link& link, std::string peer);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // For the socket.

  /// Where to read to. It stays valid until received() or input_ended().
  std::span<char> input_room();
  void received(std::size_t bytes);
  void input_ended();
  [[nodiscard]] bool wants_input() const noexcept { return !input_has_ended_ && !has_yielded_; }
  /// Runs the requests that have come. True if it stopped only to let the output drain.
  bool run();
  /// The output that may go now.
  [[nodiscard]] std::string_view unsent() const noexcept {
    return output_.bytes().substr(0, holds_.empty() ? SIZE_MAX : holds_.front().from - bytes_sent_);
  }
  void sent(std::size_t bytes);
  [[nodiscard]] bool has_said_all() const noexcept { return is_closing_ && output_.empty(); }
  [[nodiscard]] bool is_dropped() const noexcept { return is_dropped_; }
  /// Whether to close the socket. While input still comes, that would reset the connection, and
  /// the client could lose the last replies.
  [[nodiscard]] bool is_finished() const noexcept {
    return is_dropped_ || (has_said_all() && input_has_ended_);
  }

  // For the waiting room.

  std::optional<Duration> retry() override;
  void unblock(const Reply& reply) override;
  [[nodiscard]] bool is_blocked() const noexcept override { return blocked_.has_value(); }
  void take_pushes() override;
  bool take_message(const Publication& message) override;
  void close_with(const std::string& error) override;

  // For the syncer.

  void on_synced(const std::optional<commands::Failure>& failure) override;

  // For the server and the commands.

  /// Runs no more commands, and closes once its output has gone.
  void close();
  /// Closes without sending more.
  void drop();
  /// Drops it if it is closing and has read nothing since the last call.
  void drop_if_stalled();
  /// Counts this client's buffers again. If all clients' are over the limit, drops the largest.
  void enforce_buffer_limit();
  [[nodiscard]] std::size_t counted_memory() const noexcept { return counted_memory_; }
  [[nodiscard]] std::size_t output_bytes() const noexcept { return output_.size(); }
  [[nodiscard]] bool is_subscribed() const noexcept { return subscriptions_.any(); }
  [[nodiscard]] bool may_run_commands() const noexcept;
  void speak(Protocol protocol) noexcept;
  void end_subscriptions();
  /// Runs a command of the shared table. Throws as its handler does.
  Reply run_shared(const commands::Command& command, const Arguments& args);

  Hub& hub;
  Clients& clients;
  const std::uint64_t id;
  const std::string address;
  const Instant connected_at = Clock::now();
  Preferences preferences;
  std::string library_name;
  std::string library_version;
  std::optional<Transaction> transaction;
  const commands::Command* last_command = nullptr;

 private:
  struct Blocked {
    const CommandSpec* spec;
    std::vector<std::string> arguments;
    commands::Suspension::Kind kind;
    std::size_t bytes;
  };
  /// Elements that were popped for this client, and go back unless their reply gets out.
  struct UnsentPop {
    std::uint64_t reply_end;  // Counted like `bytes_sent_`.
    commands::Popped popped;
  };
  /// Output from here on waits for a round of the syncer.
  struct Hold {
    std::uint64_t from;  // Counted like `bytes_sent_`.
    std::uint64_t round;
  };
  /// A subscriber's numbers.
  struct Membership {
    std::size_t in_room;
    std::uint32_t in_store;
  };

  bool run_next();
  bool dispatch(Words words, std::string_view request);
  void admit(const CommandSpec& spec) const;
  void enqueue(const CommandSpec& spec, std::string_view request);
  void run_alone(const CommandSpec& spec, const Arguments& args);
  void run_transaction();
  void run_queued(std::string_view requests);
  Reply perform(const CommandSpec& spec, Arguments args);
  Reply attempt(const CommandSpec& spec, Arguments& args);
  void hold_reply(Write write);
  void block(const CommandSpec& spec, Words arguments);
  void end_wait();
  void answer(const Reply& reply);
  void confirm_subscriptions(const Reply& first);
  bool forward_pushes();
  void push(const Reply& reply);
  bool has_room_for_push();
  void close_at_limit(const std::string& error);
  bool track_pop(const CommandSpec& spec, Words arguments, Reply&& answered);
  void put_back_pops_after(std::uint64_t offset);
  void recount_memory() noexcept;
  [[nodiscard]] std::size_t request_limit() const noexcept;
  [[nodiscard]] std::size_t output_limit() const noexcept;
  [[nodiscard]] std::uint64_t output_end() const noexcept { return bytes_sent_ + output_.size(); }
  [[nodiscard]] bool hears_replies() const noexcept { return preferences.replies == Replies::on; }

  Link& link_;
  ByteQueue input_;
  ByteQueue output_;
  RequestParser parser_;
  commands::Subscriptions subscriptions_;
  std::optional<Membership> membership_;
  std::uint64_t drained_in_ = 0;  // The hub's publishing run in which its buffer was last empty.
  std::optional<commands::Array> after_exec_;  // During EXEC: the messages that must follow it.
  std::vector<Hold> holds_;                    // For the round under way, and for the next.
  Write unsynced_ = Write::nothing;            // The last write, if it is still held.
  std::uint64_t reply_start_ = 0;              // Of the command that is running.
  std::optional<commands::Suspension> suspension_;  // Of the command that has just run.
  std::optional<Blocked> blocked_;
  std::deque<UnsentPop> unsent_pops_;
  std::uint64_t blocked_pops_end_ = 0;  // The `reply_end` of the last pop that had to block.
  std::uint64_t bytes_sent_ = 0;
  std::optional<std::uint64_t> sent_at_last_look_;
  std::size_t counted_memory_ = 0;
  bool input_has_ended_ = false;
  bool has_yielded_ = false;  // Requests are left for its next turn.
  bool is_performing_ = false;
  bool has_failed_sync_ = false;
  bool is_closing_ = false;
  bool is_dropped_ = false;
};

}  // namespace shmq::gateway
