// The loop behind Worker::run(), which decides what to take next and what becomes of each entry.
#pragma once

#include "jobs/pending_pass.hpp"

namespace shmq::jobs {

/// One worker's access to its group. The public handle implements it.
class Queue {
 public:
  /// read() and ack() act as those of Consumer do.
  virtual Batch read(const ReadOptions& options) = 0;
  virtual bool ack(Id id) = 0;
  /// Sets `claimed` from PendingPass::claim_next(), and returns the entry unless it is gone.
  virtual Batch claim(PendingPass& pass, std::optional<ClaimedEntry>& claimed) = 0;
  /// Opens the dead-letter stream and calls move_to_dead_letters().
  virtual bool dead_letter(const Entry& entry, std::string_view error) = 0;

 protected:
  ~Queue() = default;
};

WorkerStats run_worker(Queue& queue, const group::View& group, group::Member& member,
                       const Worker::Handler& handler, const WorkerOptions& options,
                       const std::stop_token& stop);

}  // namespace shmq::jobs
