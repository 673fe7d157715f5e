#pragma once

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <stop_token>
#include <thread>

namespace shmq::cli {

/// Turns SIGINT and SIGTERM into a stop request, and SIGPIPE into a failing write. Make it before
/// any other thread. The signals stay blocked for good, so a child must unblock them.
class StopSignals {
 public:
  StopSignals() {
    sigset_t stops{};
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigset_t blocked = stops;
    sigaddset(&blocked, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    thread_ = std::jthread([this, stops](const std::stop_token& done) { watch(stops, done); });
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    thread_.request_stop();
    kill(getpid(), SIGTERM);  // Only the thread takes it.
  }

  [[nodiscard]] std::stop_source& source() noexcept { return source_; }

 private:
  // Another Ctrl-C ends the process at once. One that follows closely is taken for an echo of the
  // first, which some parents pass on.
  void watch(const sigset_t& stops, const std::stop_token& done) {
    using Clock = std::chrono::steady_clock;
    Clock::time_point first;
    for (int signal = 0; sigwait(&stops, &signal) == 0 && !done.stop_requested();) {
      if (source_.request_stop()) first = Clock::now();
      if (signal == SIGINT && Clock::now() - first > std::chrono::seconds(1)) _exit(128 + SIGINT);
    }
  }

  std::stop_source source_;
  std::jthread thread_;
};

}  // namespace shmq::cli
