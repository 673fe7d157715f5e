// The thread that keeps the interval of SyncPolicy::every() for a writer that has fallen silent.
//
// It starts at this attachment's first write that is left unsynced, and so never under another
// policy. Writers hand it work without a lock, and at most once until their file is clean again.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "os/clock.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::peers {

/// One open file's standing request to be synced.
struct FlushRequest {
  /// Syncs the file if that is due. Returns when to call it again, or nothing if the file is clean.
  /// The thread runs a copy, which may keep state and may outlive the file's handle.
  using Job = std::function<std::optional<os::Instant>()>;

  explicit FlushRequest(Job of_file) : job(std::move(of_file)) {}

  const Job job;
  /// The incarnation whose thread has the request, or zero. SYNC(flush): a writer marks its file as
  /// dirty and then reads this. The thread clears this and then looks at the file again.
  std::atomic<std::uint32_t> taken_in{0};
};

class Flusher : boost::noncopyable {
 public:
  Flusher() = default;
  /// Waits for a sync that is under way.
  ~Flusher();

  /// False if there is no thread or no memory to be had. The caller then syncs by itself.
  [[nodiscard]] bool submit(const std::shared_ptr<FlushRequest>& request) noexcept;

 private:
  class Thread;

  Thread& thread();

  std::atomic<Thread*> thread_{nullptr};  // A forked child abandons its parent's thread.
};

}  // namespace shmq::peers
