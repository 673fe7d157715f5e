// Pausing a reader between two reads. One that is paused inside a read may finish it as if it had
// come between the test's add and its trim, and so get entries that the test wants it to miss.
#pragma once

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <stdexcept>
#include <string>

namespace shmq::test {

/// Stops a child at a moment when its main thread is asleep. SIGCONT resumes it.
inline void pause_asleep(pid_t child) {
  for (;; ::usleep(1000)) {
    int status = 0;
    if (::kill(child, SIGSTOP) != 0 || ::waitpid(child, &status, WUNTRACED) != child ||
        !WIFSTOPPED(status)) {
      throw std::runtime_error("a child ended instead of stopping");
    }
    const std::string path = "/proc/" + std::to_string(child) + "/syscall";
    std::string call;
    if (!(std::ifstream(path) >> call)) throw std::runtime_error("cannot read " + path);
    for (const int sleep : {SYS_futex, SYS_clock_nanosleep, SYS_restart_syscall}) {
      if (call == std::to_string(sleep)) return;
    }
    ::kill(child, SIGCONT);
  }
}

}  // namespace shmq::test
