// One sync for all the commands that are waiting, made on a second thread.
//
// Commands run at once, and leave their syncs to the next round. A round begins when the event loop
// has run all that was ready and the round before has ended. A client keeps back its replies, from
// the first that reports a write, until that write's round has ended.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <shmq/deferred_sync.hpp>

#include "commands/reply.hpp"
#include "common/descriptor.hpp"
#include "gateway/event_loop.hpp"

namespace shmq::gateway {

/// What the syncer needs from a client whose replies wait for a round.
class SyncWaiter {
 public:
  /// Called once for each round that it has joined, in their order.
  virtual void on_synced(const std::optional<commands::Failure>& failure) = 0;

 protected:
  ~SyncWaiter() = default;
};

/// For the event loop's thread.
class Syncer {
 public:
  Syncer(const Store& store, EventLoop& loop);
  Syncer(const Syncer&) = delete;
  Syncer& operator=(const Syncer&) = delete;
  /// Syncs what is left.
  ~Syncer();

  /// Starts the second thread, which only a store on a disk needs. The loop must exist by now.
  void start();

  /// Runs a command, whose syncs go to the next round.
  template <class Command>
  decltype(auto) run(Command&& command) {
    return next_.files.run(std::forward<Command>(command));
  }
  /// How many writes the next round has so far.
  [[nodiscard]] std::uint64_t writes() const noexcept { return next_.files.pending(); }
  [[nodiscard]] std::uint64_t next_round() const noexcept { return rounds_begun_; }

  /// Makes the client wait for the next round, and keeps it alive until then.
  void join(std::shared_ptr<SyncWaiter> client);
  /// Lets go of all clients, which must not outlive the loop.
  void abandon_clients() noexcept;
  /// Syncs the next round's writes so far, on this thread. False if that fails, which the round
  /// will report.
  bool sync_now();

 private:
  struct Round {
    explicit Round(const Store& store) : files(store) {}
    void sync();

    DeferredSync files;
    std::vector<std::shared_ptr<SyncWaiter>> clients;
    std::optional<commands::Failure> failure;
  };

  void schedule();
  void begin_round();
  void end_round();
  void work(const std::stop_token& stop);

  EventLoop& loop_;
  Round next_;
  Round current_;
  // Guards the files and the failure of `current_`. The threads take turns, so neither waits here.
  std::mutex handing_over_;
  std::uint64_t rounds_begun_ = 0;
  bool is_busy_ = false;      // A round is under way, or is about to be.
  common::Descriptor begun_;  // An eventfd.
  common::Descriptor ended_;  // An eventfd.
  std::jthread thread_;
};

}  // namespace shmq::gateway
