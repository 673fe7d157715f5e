// Stops a child process before any chosen instruction of an operation, with ptrace.
//
// A point is the moment before one executed instruction, so a loop gives new points on each turn:
//  - every instruction in this program's own code, which holds the statically linked library;
//  - every instruction of a memcpy, memmove or memset whose destination is in a store's file;
//  - the operation's end.
// An instruction with a `rep` prefix is one point. Other calls into the C and C++ runtimes have no
// points inside: each changes a store by at most one system call, so stopping within one is the
// same to other processes as stopping just before or just after it.
//
// Single-stepping to every point would take quadratic time. So the operation is stepped through
// once, and later runs hop along that trace from breakpoint to breakpoint. They must take the same
// path, which is why the library's clocks are scripted.
#pragma once

#include <sys/user.h>

#include "support/support.hpp"

namespace shmq::test {

/// Empty if this machine and this build can trace. Otherwise the reason why not.
std::optional<std::string> why_tracing_is_impossible();

/// From now on, the time that the library sees in this thread and its children depends only on how
/// often it has asked. Its monotonic clock is also years ahead of the kernel's, so no sleep times
/// out: a lost wake-up is a stall, and not hidden by the sleeper's tick.
void script_clocks();
void advance_wall_clock(std::chrono::milliseconds time);

struct Point {
  std::uintptr_t address = 0;
  std::size_t reachable_from = 0;  ///< From this point on, a breakpoint at `address` stops here.
  bool sleeps = false;             ///< Whether a futex wait comes before the next point.

  friend bool operator==(const Point&, const Point&) = default;
};
using Trace = std::vector<Point>;

/// For addr2line: the file, and the offset in it.
std::string describe(const Point& point);

/// In the body of a Tracee: the part to trace.
void traced(const std::function<void()>& operation);

/// A child that runs `body` and waits at the first point of its call of traced().
class Tracee {
 public:
  /// `wake` runs here when the child is about to sleep, and must give it a reason not to.
  Tracee(const std::function<void()>& body, std::function<void()> wake);

  /// Steps to the operation's end, or to the first point at which `enough` holds.
  Trace record(const std::function<bool()>& enough = {});
  void run_to(const Trace& trace, std::size_t goal);

  /// Sets its wall clock to this thread's, as if that much time had passed while it was stopped.
  void catch_up_wall_clock() const;

  void kill() noexcept { child_.kill(); }
  /// Lets it run free, and waits for its end.
  [[nodiscard]] bool finishes();

 private:
  [[nodiscard]] user_regs_struct registers() const;
  [[nodiscard]] std::uint64_t peek(std::uintptr_t address) const;
  [[nodiscard]] bool starts_copy_to_store(const user_regs_struct& state) const;
  [[nodiscard]] bool is_about_to_sleep(const user_regs_struct& state) const;
  void await_trap() const;
  void hop_to(std::uintptr_t address) const;

  Child child_;
  std::function<void()> wake_;
  std::size_t at_ = 0;
};

}  // namespace shmq::test
