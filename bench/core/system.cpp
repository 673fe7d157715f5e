#include "core/system.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

namespace bench {
namespace {

volatile std::sig_atomic_t interrupted = 0;

void on_interrupt(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, handler));
}

std::string find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = std::filesystem::path(folder) / name;
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  throw Unavailable(name + " is not on PATH");
}

std::function<void()> executor(std::vector<std::string> command, const std::string& log_path) {
  command.front() = find_program(command.front());
  return [command, log_path]() mutable {
    // In a group of its own, a stopped program is continued by the kernel if its parent dies.
    setpgid(0, 0);
    const int log = static_cast<int>(checked(creat(log_path.c_str(), 0600), "creat"));
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    std::vector<char*> arguments(command.size() + 1);
    std::ranges::transform(command, arguments.begin(), [](auto& word) { return word.data(); });
    checked(execv(arguments.front(), arguments.data()), "execv");
  };
}

pid_t spawn(const std::function<void()>& body) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t parent = getpid();
  const auto pid = static_cast<pid_t>(checked(fork(), "fork"));
  if (pid != 0) return pid;

  on_interrupt(SIG_DFL);
  static_cast<void>(std::signal(SIGINT, SIG_IGN));  // The parent ends its children in good order.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  int status = EXIT_SUCCESS;
  try {
    if (getppid() == parent) body();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    status = EXIT_FAILURE;
  }
  // Not _exit(): iceoryx signs off from its daemon in a static destructor.
  std::exit(status);
}

}  // namespace

Duration clock_cost() {
  constexpr int reads = 100;
  Duration least = Duration::max();
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Time start = Clock::now();
    Time end = start;
    for (int read = 0; read < reads; ++read) end = Clock::now();
    least = std::min(least, (end - start) / reads);
  }
  return least;
}

void watch_for_interrupts() {
  on_interrupt([](int) { interrupted = 1; });
}

void throw_if_interrupted() {
  if (interrupted != 0) throw Interrupted();
}

long checked(long result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void await(const std::string& what, const std::function<bool()>& ready) {
  const Time deadline = Clock::now() + patience;
  while (!ready()) {
    throw_if_interrupted();
    if (Clock::now() > deadline) throw std::runtime_error("gave up waiting for " + what);
    std::this_thread::sleep_for(500us);
  }
}

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected) {
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, nullptr, nullptr, 0);
}

void futex_wake(const std::atomic<std::uint32_t>& word, int waiters) {
  syscall(SYS_futex, &word, FUTEX_WAKE, waiters, nullptr, nullptr, 0);
}

std::vector<std::size_t> two_cpus() {
  cpu_set_t allowed;
  checked(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
  std::vector<std::size_t> cpus;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE && cpus.size() < 2; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  if (cpus.size() < 2) throw Unavailable("the benchmarks need two CPUs");
  return cpus;
}

void pin_to_side(std::size_t side) {
  const std::size_t cpu = two_cpus()[side % 2];
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  checked(sched_setaffinity(0, sizeof only, &only), "sched_setaffinity");
}

void* map_shared(std::size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  return address;
}

void unmap_shared(void* address, std::size_t bytes) noexcept { munmap(address, bytes); }

Scratch::Scratch(const std::filesystem::path& parent) {
  std::string name = parent / "shmq-bench-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) checked(-1, name.c_str());
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::uint64_t Scratch::bytes_used() const {
  std::uint64_t total = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(path_)) {
    struct stat status {};
    checked(lstat(file.path().c_str(), &status), "lstat");
    total += static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE;
  }
  return total;
}

SocketPair::SocketPair(int type) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  first_ = ends[0];
  second_ = ends[1];
}

SocketPair::~SocketPair() {
  close(first_);
  close_second();
}

void SocketPair::close_second() {
  if (second_ >= 0) close(std::exchange(second_, -1));
}

Process::Process(const std::function<void()>& body) : pid_(spawn(body)) {}

Process::~Process() {
  signal(SIGKILL);
  while (!ended_) wait();
}

Duration Process::cpu_time() const {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid_, &clock) != 0) throw std::runtime_error("a child has ended");
  checked(clock_gettime(clock, &time), "clock_gettime");
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

void Process::signal(int number) const {
  if (!ended_) kill(pid_, number);
}

int Process::wait() {
  if (!ended_) ended_ = waitpid(pid_, &status_, 0) != pid_ || !WIFSTOPPED(status_);
  return status_;
}

bool Process::ends_by(Time deadline) {
  for (;;) {
    if (!ended_) ended_ = waitpid(pid_, &status_, WNOHANG) != 0;
    if (ended_ || Clock::now() >= deadline) return ended_;
    std::this_thread::sleep_for(500us);
  }
}

Program::Program(const std::vector<std::string>& command, std::string log_path)
    : name_(command.front()),
      log_path_(std::move(log_path)),
      process_(executor(command, log_path_)) {}

Program::~Program() {
  process_.signal(SIGTERM);
  set_running(true);
  process_.ends_by(Clock::now() + 10s);
}

void Program::await_ready(const std::function<bool()>& ready) {
  await(name_, [&] {
    if (process_.ends_by({})) throw std::runtime_error(name_ + " did not start: " + output());
    return ready();
  });
}

void Program::finish() {
  await(name_, [&] { return process_.ends_by({}); });
  if (process_.wait() != 0) throw std::runtime_error(name_ + " failed: " + output());
}

void Program::set_running(bool running) const { process_.signal(running ? SIGCONT : SIGSTOP); }

std::string Program::output() const {
  std::ostringstream text;
  text << std::ifstream(log_path_).rdbuf();
  return text.str();
}

}  // namespace bench
