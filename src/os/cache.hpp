#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "os/clock.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// Something that the threads of a process share only to save work. No thread ever sleeps for it:
/// one that finds it busy for more than a moment goes without, so a preempted thread holds up no
/// other, and fork() needs no lock. A visit must not touch shared memory.
template <class T>
class Cache : boost::noncopyable {
 public:
  Cache() : value_() {}
  ~Cache() {
    // It is busy only in a child that was forked while another thread was changing the value.
    if (const std::shared_lock lock(mutex_, std::try_to_lock); lock) std::destroy_at(&value_);
  }

  /// try_read() and try_change() may skip the visit. Readers do not keep one another out.
  template <class Visit>
  void try_read(Visit visit) const {
    if (std::shared_lock lock(mutex_, std::defer_lock); try_briefly(lock)) visit(value_);
  }
  template <class Visit>
  void try_change(Visit visit) {
    if (std::unique_lock lock(mutex_, std::defer_lock); try_briefly(lock)) visit(value_);
  }

 private:
  template <class Lock>
  static bool try_briefly(Lock& lock) {
    for (int tries = 0; tries < 64; ++tries, relax()) {
      if (lock.try_lock()) return true;
    }
    return false;
  }

  mutable std::shared_mutex mutex_;
  union {
    T value_;  // NOLINT(readability-identifier-naming): it is private, through the union.
  };
};

}  // namespace shmq::os
