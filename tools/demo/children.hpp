// Child processes that cannot outlive the demo.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <string>

namespace shmq::demo {

/// How long a child waits for another before it fails, so that a stall ends the demo.
inline constexpr std::chrono::seconds patience{60};

/// Ctrl-C or a like signal arrived.
struct Interrupted : std::exception {
  explicit Interrupted(int number) : signal(number) {}

  int signal;
};

/// Holds back the signals that would end this process and its later children. They surface as
/// Interrupted in Children::wait_until(), so destructors get to clean up. Call it first of all.
void defer_signals();

class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  /// Kills those that are left.
  ~Children();

  /// Runs `body` in a new process, which fails if it throws.
  pid_t start(const std::string& name, const std::function<void()>& body);
  /// Sends SIGKILL and waits for the death.
  void kill(const std::string& name);
  [[nodiscard]] bool is_running(const std::string& name) const { return running_.contains(name); }

  /// Asks `done` again each time a child ends or calls wake_parent(). Throws if a child fails.
  void wait_until(const std::function<bool()>& done);
  void wait_for_all();

  static void wake_parent();

 private:
  void collect_ended();

  std::map<std::string, pid_t> running_;
};

}  // namespace shmq::demo
