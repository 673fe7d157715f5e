// What a gateway's clients share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>

#include "commands/keyspace.hpp"
#include "gateway/command_table.hpp"
#include "gateway/event_loop.hpp"
#include "gateway/gateway.hpp"
#include "gateway/syncer.hpp"
#include "gateway/undelivered.hpp"
#include "gateway/waiting_room.hpp"

namespace shmq::gateway {

struct Statistics {
  std::uint64_t connections = 0;
  std::uint64_t rejected_connections = 0;
  std::uint64_t commands = 0;
  std::uint64_t closed_at_limit = 0;
};

class Hub {
 public:
  Hub(const Store& store, Settings chosen, std::span<const OwnCommand> own_commands,
      EventLoop& loop);

  /// Call it when `undelivered` may have gained an element.
  void schedule_returns() { loop_.set_alarm(undelivered.next_try()); }
  /// Ends waits that have timed out, and every few seconds frees unused handles and calls
  /// `drop_stalled_clients`. Throws if the store is gone.
  void on_alarm(const std::function<void()>& drop_stalled_clients);
  /// Tells the operator, but no more than once a second, since clients can cause it at will.
  void complain(const std::string& line);

  Settings settings;
  const CommandTable command_table;
  commands::Keyspace keys;
  Undelivered undelivered;
  WaitingRoom room;
  Syncer syncer;

  const SubscriberOptions subscriber_options;
  /// The clients that have subscriptions, by Subscriber::number().
  std::unordered_map<std::uint32_t, Waiter*> subscribers;
  /// Gives them what other clients publish, which so passes through no buffer in the store.
  const HandOver hand_over;
  /// Stays the same only while one client does nothing but publish what it has already sent. No
  /// message that reaches a subscriber's buffer meanwhile need come before those.
  std::uint64_t publishing_run = 0;

  std::size_t buffer_bytes = 0;
  const Instant started = Clock::now();
  std::uint64_t last_client_id = 0;
  Statistics statistics;

 private:
  void tidy();

  EventLoop& loop_;
  Instant next_tidying_{};
  Instant next_complaint_{};
};

}  // namespace shmq::gateway
