// Running a user's program again and again, with no shell.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace shmq::cli {

/// Sleeps until a stop is requested, and then returns true, or until the time is over.
bool wait_for(const std::stop_token& stop, std::chrono::nanoseconds time);

/// Each run has a process group of its own, so a Ctrl-C at the terminal does not reach it. If this
/// process dies during a run, the kernel kills the program, and a guard process the rest of its
/// group.
class Program {
 public:
  /// Looks for `words[0]` as a shell would, and throws std::system_error if it is not there. Make
  /// it before opening files or starting threads, which the guard would inherit.
  explicit Program(std::vector<std::string> words);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  struct Failure {
    std::string text;
    bool was_told_to_stop =
        false;  ///< Whether somebody else's SIGTERM or SIGINT seems to have ended it.
  };

  /// Blocks until the program ends, and says how unless it exited with 0. After `timeout` its
  /// process group gets SIGTERM, and SIGKILL once the program has ended or has had five more
  /// seconds. Throws std::system_error if it could not be started.
  std::optional<Failure> run(std::string_view input, std::chrono::nanoseconds timeout);

 private:
  /// What forked children share with this process.
  struct Shared {
    std::atomic<pid_t> group;  ///< Of the run in progress, or 0.
    std::atomic<int> error;    ///< Why the run's exec failed, or 0.
  };

  [[noreturn]] void guard(int lifeline) const noexcept;
  [[noreturn]] void become_program(int input, pid_t parent) const noexcept;

  std::vector<std::string> words_;
  std::vector<char*> argv_;
  std::string path_;
  Shared* shared_ = nullptr;
  int lifeline_ = -1;  // The guard acts when this closes.
  pid_t guard_ = 0;
};

}  // namespace shmq::cli
