// A descriptor that an event loop can watch, which another process can make readable.
#pragma once

#include "os/clock.hpp"
#include "os/directory.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// An epoll instance over a FIFO in the store's directory and a timer. The caller must own the name
/// that it gives the FIFO.
class Notifier : boost::noncopyable {
 public:
  /// Replaces any FIFO of this name.
  Notifier(const Directory& directory, const char* name, const Access& access);
  ~Notifier();

  [[nodiscard]] int descriptor() const { return epoll_.descriptor(); }

  /// Makes the descriptor unreadable until the next signal. Follow it with signal_at(). Throws if
  /// the host has closed any of the three descriptors.
  void reset() const;
  /// Makes the descriptor readable at the deadline, which replaces any earlier one.
  void signal_at(Instant deadline) const;
  void signal() const noexcept;

  /// Signals another process's notifier. If that fails, its owner wakes at its deadline.
  static void signal(const Directory& directory, const char* name) noexcept;
  static void remove(const Directory& directory, const char* name) noexcept;

 private:
  [[nodiscard]] bool has_fifo() const noexcept;
  [[nodiscard]] bool is_intact() const noexcept;

  File fifo_;
  Inode fifo_inode_;
  File timer_;
  File epoll_;
};

}  // namespace shmq::os
