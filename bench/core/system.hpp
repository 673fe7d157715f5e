// What the benchmarks need from the operating system: time, memory, folders and processes.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::nanoseconds;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
/// Keeps words apart even where a processor fetches cache lines in pairs.
inline constexpr std::size_t line_pair = 128;
/// How long a step that should be quick may take on a busy machine before it counts as failed.
inline constexpr Duration patience = 60s;

inline float nanoseconds(Duration time) { return static_cast<float>(time.count()); }
inline double seconds(Duration time) { return std::chrono::duration<double>(time).count(); }
/// What reading the clock adds to an interval.
Duration clock_cost();

/// This machine cannot run the entrant, which is then reported as skipped.
struct Unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The user asked to stop. It unwinds the stack, which ends the children and removes the files.
struct Interrupted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};
void watch_for_interrupts();
void throw_if_interrupted();

/// Returns a system call's result, or throws errno if it is negative.
long checked(long result, const char* call);
/// Naps until `ready`, and throws once patience runs out.
void await(const std::string& what, const std::function<bool()>& ready);

/// What every poller does after finding nothing, as shmq does. Polling flat out is slower: it takes
/// the cache line back before the writer has finished with it.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected);
void futex_wake(const std::atomic<std::uint32_t>& word, int waiters);

/// The first two CPUs that this process may use. Throws Unavailable if there is only one.
std::vector<std::size_t> two_cpus();
/// Pins this process to the first of those CPUs if `side` is even, and else to the second.
void pin_to_side(std::size_t side);

void* map_shared(std::size_t bytes);
void unmap_shared(void* address, std::size_t bytes) noexcept;

/// Allocates memory that children forked later share, at the same address.
template <class T>
struct SharedAllocator {
  using value_type = T;

  SharedAllocator() = default;
  template <class Other>
  explicit SharedAllocator(const SharedAllocator<Other>& /*other*/) noexcept {}

  T* allocate(std::size_t count) { return static_cast<T*>(map_shared(count * sizeof(T))); }
  void deallocate(T* address, std::size_t count) noexcept {
    unmap_shared(address, count * sizeof(T));
  }
  bool operator==(const SharedAllocator&) const = default;
};

/// An object that children forked later share.
template <class T, class... Arguments>
std::shared_ptr<T> share(Arguments... arguments) {
  return {new (map_shared(sizeof(T))) T(arguments...), [](T* object) {
            object->~T();
            unmap_shared(object, sizeof(T));
          }};
}

/// A base for owners of resources that stay where they were made.
struct Immovable {
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable(Immovable&&) = delete;
  Immovable& operator=(const Immovable&) = delete;
  Immovable& operator=(Immovable&&) = delete;
  ~Immovable() = default;
};

/// A private folder, removed with its content.
class Scratch : Immovable {
 public:
  Scratch() : Scratch("/dev/shm") {}
  explicit Scratch(const std::filesystem::path& parent);
  ~Scratch();

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ / name; }
  /// The memory that the files in it take.
  [[nodiscard]] std::uint64_t bytes_used() const;

 private:
  std::filesystem::path path_;
};

/// Connected Unix sockets.
class SocketPair : Immovable {
 public:
  explicit SocketPair(int type);
  ~SocketPair();

  [[nodiscard]] int first() const { return first_; }
  [[nodiscard]] int second() const { return second_; }
  void close_second();

 private:
  int first_ = -1;
  int second_ = -1;
};

/// A forked child, which outlives neither this object nor its parent.
class Process : Immovable {
 public:
  explicit Process(const std::function<void()>& body);
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] Duration cpu_time() const;
  void signal(int number) const;
  /// Blocks until the child ends or, if traced, stops. Returns the status of waitpid().
  int wait();
  /// Whether the child has ended by `deadline`.
  bool ends_by(Time deadline);

 private:
  pid_t pid_;
  int status_ = 0;
  bool ended_ = false;
};

/// Another program, found on PATH, with its output in a file. Asked to stop on destruction.
class Program : Immovable {
 public:
  /// Throws Unavailable if there is no such program.
  Program(const std::vector<std::string>& command, std::string log_path);
  ~Program();

  /// Waits until `ready`, and throws with the program's output if it ends first.
  void await_ready(const std::function<bool()>& ready);
  /// Waits for the end, and throws with the program's output if it failed.
  void finish();
  void set_running(bool running) const;
  [[nodiscard]] std::string output() const;

 private:
  std::string name_;
  std::string log_path_;
  Process process_;
};

/// The one live `Service`, made if nobody holds it now.
template <class Service, class... Arguments>
std::shared_ptr<Service> shared_service(const Arguments&... arguments) {
  static std::weak_ptr<Service> running;
  std::shared_ptr<Service> service = running.lock();
  if (!service) running = service = std::make_shared<Service>(arguments...);
  return service;
}

}  // namespace bench
