#include "demo/children.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

namespace shmq::demo {
namespace {

sigset_t deferred_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM}) {
    sigaddset(&signals, number);
  }
  return signals;
}

// Leaves by _exit(), since the objects on the stack are the parent's to destroy.
[[noreturn]] void run_child(pid_t parent, const std::string& name,
                            const std::function<void()>& body) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);  // It died before the line above.
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name.c_str(), error.what());
    _exit(EXIT_FAILURE);
  }
  _exit(EXIT_SUCCESS);
}

void kill_and_collect(pid_t child) {
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

}  // namespace

void defer_signals() {
  std::signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, it would hide how children ended.
  const sigset_t signals = deferred_signals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

Children::~Children() {
  for (const auto& [name, child] : running_) kill_and_collect(child);
}

pid_t Children::start(const std::string& name, const std::function<void()>& body) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start " + name);
  if (child == 0) run_child(parent, name, body);
  running_[name] = child;
  return child;
}

void Children::kill(const std::string& name) {
  kill_and_collect(running_.at(name));
  running_.erase(name);
}

void Children::wait_until(const std::function<bool()>& done) {
  const sigset_t signals = deferred_signals();
  for (collect_ended(); !done(); collect_ended()) {
    const int number = sigwaitinfo(&signals, nullptr);
    if (number > 0 && number != SIGCHLD) throw Interrupted(number);
  }
}

void Children::wait_for_all() {
  wait_until([this] { return running_.empty(); });
}

void Children::wake_parent() { ::kill(getppid(), SIGCHLD); }

void Children::collect_ended() {
  for (auto next = running_.begin(); next != running_.end();) {
    const auto [name, child] = *next++;
    int status = 0;
    if (waitpid(child, &status, WNOHANG) != child) continue;
    running_.erase(name);
    if (WIFSIGNALED(status)) {
      throw std::runtime_error(name + " died of signal " + std::to_string(WTERMSIG(status)));
    }
    if (WEXITSTATUS(status) != EXIT_SUCCESS) throw std::runtime_error(name + " failed");
  }
}

}  // namespace shmq::demo
