// Runs simulated processes one at a time, and decides before each shared access which goes on.
//
// Each process is a fiber, so a run depends on its Plan alone. This file also stands in for the
// library's futex and clocks. Time passes a sleeper's deadline only when nobody else can run, so a
// sleeper that then finds work was owed a wake-up.
//
// Accesses happen one after another, so no weak memory ordering shows here. A fiber that dies or
// fails is abandoned with all that it holds: make each run in a process of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace shmq::test {

/// SplitMix64, which unlike the standard distributions gives the same numbers everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) noexcept : state_(seed) {}

  std::uint64_t next() noexcept {
    std::uint64_t word = state_ += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
  }
  unsigned below(std::size_t bound) noexcept { return static_cast<unsigned>(next() % bound); }

 private:
  std::uint64_t state_;
};

/// By default the first process that can run does.
struct Plan {
  /// Before its access number `point`, `process` is paused until nobody else can run, or killed.
  struct Stop {
    std::size_t process = 0;
    std::uint64_t point = 0;
    bool kills = false;
    bool kills_later = false;  ///< After the pause it makes that one access, and is then killed.
  };
  std::optional<Stop> stop{};

  /// Gives a random schedule: either switches at random, or random priorities with the running
  /// process now and then dropping to the lowest. One in four may also kill a process.
  std::optional<std::uint64_t> seed{};
};

namespace scheduler {

struct Hooks {
  /// Called after each write, before any other access.
  std::function<void()> after_write;
  /// Must not return.
  std::function<void(const std::string&)> fail;
};

struct Totals {
  std::uint64_t accesses = 0;
  bool stopped = false;  ///< Whether the plan's Stop was reached.
};

/// Attaches a process: the file locks taken in `open` are freed if that process is killed.
void attach(std::size_t process, const std::function<void()>& open);

/// Returns when every process has finished or been killed.
Totals run(const std::vector<std::function<void()>>& processes, const Plan& plan,
           const Hooks& hooks);

/// What has happened to the running process since begin_call().
struct CallTrace {
  bool interrupted = false;      ///< Another process ran.
  bool needed_tick = false;      ///< Its last sleep timed out, although nobody has been killed.
  bool waited_for_lock = false;  ///< It found a file lock taken.
};

void begin_call();
CallTrace trace();
/// Lets those who wait for a file lock try again.
void end_call();

/// A point outside the library at which another process may run.
void offer_switch();

}  // namespace scheduler
}  // namespace shmq::test
