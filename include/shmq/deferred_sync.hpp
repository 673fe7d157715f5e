// Letting many writes of one thread share a sync.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include <shmq/export.hpp>
#include <shmq/store.hpp>

namespace shmq {

/// Collects the syncs that writes would have waited for, and makes them later, one for each file.
///
///     shmq::DeferredSync deferred(store);
///     deferred.run([&] { for (const Order& order : orders) stream.add(order.text); });
///     deferred.sync();  // Only now are the entries as safe as the SyncPolicy promises.
///
/// Until then a power loss treats the writes as under SyncPolicy::never(), so a later one may
/// survive an earlier one. For a store in memory there is never anything to sync. One thread at a
/// time, which need not be the same for run() and sync().
class SHMQ_API DeferredSync {
 public:
  explicit DeferredSync(const Store& store);
  DeferredSync(DeferredSync&& other) noexcept;
  DeferredSync& operator=(DeferredSync&& other) noexcept;
  /// Syncs what is left. It cannot throw, so a failure is reported by the key's next write.
  ~DeferredSync();

  /// Calls `writes` and returns its result. Meanwhile this thread's writes through handles of the
  /// Store return without waiting for their sync. Syncs that keep a key consistent, as when a group
  /// is created, are still made at once, and so is an explicit sync(). If calls are nested, only
  /// the innermost defers.
  template <class Writes>
  decltype(auto) run(Writes&& writes) {
    const Scope scope(*this);
    return std::forward<Writes>(writes)();
  }

  /// How many writes are waiting for sync().
  [[nodiscard]] std::uint64_t pending() const noexcept;

  /// Blocks until those writes are on the disk. If one file fails, it syncs the others and then
  /// throws Errc::sync_failed. Either way, nothing is pending afterwards.
  void sync();

 private:
  struct State;

  class SHMQ_API Scope {
   public:
    explicit Scope(DeferredSync& deferred) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    void* outer_;
  };

  std::unique_ptr<State> state_;
};

}  // namespace shmq
