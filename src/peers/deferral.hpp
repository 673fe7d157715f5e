// Syncs that a thread has chosen to make later: see shmq::DeferredSync.
//
// Only a sync that the policy asks for after a write is ever deferred. One that orders two writes
// never is, so a power loss finds nothing that it could not find under SyncPolicy::never().
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <utility>

#include "peers/peer.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::peers {

/// What a sync must cover. Each includes those before it.
enum class Change : std::uint8_t {
  entries,  ///< Only records were added. Their own pages are then enough, which is twice as fast.
  other,
};

/// One thread at a time. The peer must outlive it.
class Deferral : boost::noncopyable {
 public:
  /// It may run on another thread, after the write's handles have gone.
  using Sync = std::function<void()>;

  explicit Deferral(const Peer& peer) noexcept : peer_(peer) {}
  ~Deferral() {
    peer_.after_commit([this] { sync(); });
  }

  /// Makes this one collect the calling thread's syncs, or none if it is null. Returns the one that
  /// did so before.
  static Deferral* install(Deferral* deferral) noexcept;
  /// The one that collects the calling thread's syncs for this peer, or null.
  [[nodiscard]] static Deferral* of(const Peer& peer) noexcept;

  /// Calls `writes` with this one installed.
  template <class Writes>
  auto run(Writes writes) {
    if (!peer_.is_durable()) [[likely]]
      return writes();
    const os::Finally restore{[outer = install(this)] { install(outer); }};
    return writes();
  }

  /// For a write that has committed. `file` is any address that stands for its file. `make_sync`
  /// returns a Sync, and is called only if no earlier one covers the change.
  template <class MakeSync>
  void add(const void* file, Change change, MakeSync make_sync) {
    const auto known = files_.find(file);
    if (known == files_.end() || known->second.change < change) {
      files_.insert_or_assign(file, Owed{change, make_sync()});
    }
    ++writes_;
  }

  [[nodiscard]] std::uint64_t writes() const noexcept { return writes_; }
  /// Runs every Sync, and then throws the first failure.
  void sync() {
    if (writes_ != 0) [[unlikely]]
      sync_files();
  }

 private:
  void sync_files();

  struct Owed {
    Change change;
    Sync sync;
  };

  const Peer& peer_;
  std::unordered_map<const void*, Owed> files_;
  std::uint64_t writes_ = 0;
};

}  // namespace shmq::peers
