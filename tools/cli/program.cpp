#include "cli/program.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <mutex>
#include <new>
#include <sstream>
#include <system_error>
#include <thread>

namespace shmq::cli {
namespace {

void check(bool succeeded, const std::string& what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

[[noreturn]] void refuse_program(const std::string& name, int error, std::string_view hint = {}) {
  throw std::system_error(error, std::generic_category(),
                          "cannot start '" + name + "'" + std::string(hint));
}

// Zero if the file can be run.
int obstacle(const std::string& path) {
  if (faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) != 0) return errno;
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? EISDIR : 0;
}

// Not left to execvp(), which hands a file that it cannot run to the shell.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (const int error = obstacle(name); error != 0) refuse_program(name, error);
    return name;
  }
  const char* const variable = std::getenv("PATH");
  std::istringstream folders(std::string(variable != nullptr ? variable : "/usr/bin:/bin") + ':');
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string path = (folder.empty() ? "." : folder) + '/' + name;
    if (obstacle(path) == 0) return path;
  }
  refuse_program(name, ENOENT, " from PATH (for a file in this folder, write ./ before it)");
}

struct CloseFile {
  void operator()(std::FILE* file) const noexcept { std::fclose(file); }
};

// Unlike a pipe, a file in memory lets the program read as much or as little as it likes.
std::unique_ptr<std::FILE, CloseFile> file_with(std::string_view bytes) {
  const std::string what = "cannot make a file for the program's input";
  const int descriptor = memfd_create("shmq-entry", MFD_CLOEXEC);
  check(descriptor != -1, what);
  std::unique_ptr<std::FILE, CloseFile> file(fdopen(descriptor, "w"));
  check(file != nullptr, what);
  check(std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
            std::fflush(file.get()) == 0 && lseek(descriptor, 0, SEEK_SET) == 0,
        what);
  return file;
}

siginfo_t await_end(pid_t pid, int flags) noexcept {
  siginfo_t end{};
  while (waitid(P_PID, static_cast<id_t>(pid), &end, WEXITED | flags) != 0 && errno == EINTR) {
  }
  return end;
}

// In a group of its own it would wait for the terminal for ever, so it is killed, and this is true.
// Any other stop is somebody's wish. It is left for the caller to reap.
bool await_end_or_terminal(pid_t child) noexcept {
  for (;;) {
    const siginfo_t news = await_end(child, WSTOPPED | WNOWAIT);
    if (news.si_code != CLD_STOPPED) return false;
    if (news.si_status == SIGTTIN || news.si_status == SIGTTOU) break;
    siginfo_t seen{};
    waitid(P_PID, static_cast<id_t>(child), &seen, WSTOPPED | WNOHANG);
  }
  kill(-child, SIGKILL);
  await_end(child, WNOWAIT);
  return true;
}

// Ends the child's process group at the timeout, unless the thread is stopped first.
std::jthread start_timer(pid_t child, std::chrono::nanoseconds timeout, bool& has_timed_out) try {
  if (timeout == std::chrono::nanoseconds::max()) return {};
  return std::jthread([child, timeout, &has_timed_out](const std::stop_token& ended) {
    if (wait_for(ended, timeout)) return;
    has_timed_out = true;
    kill(-child, SIGTERM);
    wait_for(ended, std::chrono::seconds(5));
    kill(-child, SIGKILL);
  });
} catch (const std::system_error&) {
  kill(-child, SIGKILL);  // The caller will put the entry back.
  throw;
}

}  // namespace

bool wait_for(const std::stop_token& stop, std::chrono::nanoseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(
      lock, stop, std::min(time, std::chrono::nanoseconds::max() / 2), [] { return false; });
  return stop.stop_requested();
}

Program::Program(std::vector<std::string> words)
    : words_(std::move(words)), path_(find_program(words_.front())) {
  for (std::string& word : words_) argv_.push_back(word.data());
  argv_.push_back(nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, exit statuses would be lost.

  const std::string what = "cannot start the program's guard";
  void* const page =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check(page != MAP_FAILED, what);
  shared_ = new (page) Shared{};
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC) == 0, what);
  lifeline_ = ends[1];
  guard_ = fork();
  check(guard_ != -1, what);
  if (guard_ == 0) guard(ends[0]);
  setpgid(guard_, guard_);  // A signal to our whole group must spare it.
  close(ends[0]);
}

Program::~Program() {
  close(lifeline_);
  await_end(guard_, 0);
  munmap(shared_, sizeof(Shared));
}

void Program::guard(int lifeline) const noexcept {
  sigset_t signals{};
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  prctl(PR_SET_NAME, "shmq-guard");
  for (const int unused : {lifeline_, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(unused);
  char byte = 0;
  while (read(lifeline, &byte, 1) == -1 && errno == EINTR) {
  }
  if (const pid_t group = shared_->group; group != 0) kill(-group, SIGKILL);
  _exit(0);
}

// It holds the lifeline open until the exec, so the guard cannot miss it.
void Program::become_program(int input, pid_t parent) const noexcept {
  sigset_t none{};
  sigemptyset(&none);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && setpgid(0, 0) == 0 &&
      dup2(input, STDIN_FILENO) != -1) {
    shared_->group = getpid();
    // Drops a signal that was meant for the group that it has just left.
    for (const int stop : {SIGINT, SIGTERM}) std::signal(stop, std::signal(stop, SIG_IGN));
    sigprocmask(SIG_SETMASK, &none, nullptr);
    execv(path_.c_str(), argv_.data());
  }
  shared_->error = errno;
  _exit(127);
}

std::optional<Program::Failure> Program::run(std::string_view input,
                                             std::chrono::nanoseconds timeout) {
  const auto file = file_with(input);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == -1) refuse_program(words_.front(), errno);
  if (child == 0) become_program(fileno(file.get()), parent);
  setpgid(child, child);  // As the child does, so that the group exists whichever comes first.
  bool has_timed_out = false;
  std::jthread timer = start_timer(child, timeout, has_timed_out);
  const bool wanted_terminal = await_end_or_terminal(child);
  // The timer and the guard forget the group's number before another process can be given it.
  timer = {};
  shared_->group = 0;
  const siginfo_t end = await_end(child, 0);
  if (const int error = shared_->error.exchange(0); error != 0) {
    const bool is_script = error == ENOEXEC || (error == ENOENT && obstacle(path_) == 0);
    refuse_program(words_.front(), error,
                   is_script ? " (a script must begin with #! and its interpreter's path, on a "
                               "line that ends in LF)"
                             : "");
  }
  if (wanted_terminal) return Failure{"the program was killed because it waited for the terminal"};
  if (has_timed_out) return Failure{"the program was ended because it ran past --timeout"};
  const std::string number = std::to_string(end.si_status);
  const auto is_stop = [](int signal) { return signal == SIGTERM || signal == SIGINT; };
  if (end.si_code != CLD_EXITED) {
    return Failure{
        "the program was killed by signal " + number + " (" + strsignal(end.si_status) + ")",
        is_stop(end.si_status)};
  }
  if (end.si_status == 0) return std::nullopt;
  return Failure{"the program exited with status " + number, is_stop(end.si_status - 128)};
}

}  // namespace shmq::cli
