// Counts what the hot path asks of the system: system calls by tracing the process, and allocations
// by replacing operator new.
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "core/loops.hpp"
#include "measures/trials.hpp"
#include "peers/list.hpp"
#include "peers/pubsub.hpp"
#include "peers/shmq.hpp"

namespace {
thread_local std::uint64_t allocations = 0;

void* counted(void* memory) {
  ++allocations;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
}  // namespace

// The array and nothrow forms call these. Inlined, they would look like mismatched pairs to g++.
[[gnu::noinline]] void* operator new(std::size_t size) {
  return counted(std::malloc(std::max<std::size_t>(size, 1)));
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto unit = static_cast<std::size_t>(alignment);
  return counted(std::aligned_alloc(unit, (size / unit + 1) * unit));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}

namespace bench {
namespace {

struct Meter {
  std::atomic<bool> traced{false};
  std::atomic<bool> counting{false};
  std::uint64_t round_trips = 0;
  std::uint64_t allocations = 0;
};

/// Runs in the traced process. It makes one system call and one allocation on purpose, so that a
/// counter that sees nothing cannot pass for a result of zero.
template <Transport T>
void lead_counted(Duplex<T>& duplex, Duration length, Meter& meter) {
  std::vector<float> samples(kib);
  duplex.lead(length, samples);  // A handle's first use may allocate.
  const Time deadline = Clock::now() + length;
  const std::uint64_t before = allocations;
  meter.counting = true;
  getppid();
  operator delete(operator new(1));
  do {
    meter.round_trips += duplex.lead(length, samples);
  } while (Clock::now() < deadline);
  meter.counting = false;
  meter.allocations = allocations - before;
}

/// Follows `child` to its end, and returns the system calls that it made while counting. Each of
/// its two streams may check once a second that its file is still there; only further checks count.
/// A publisher may also, four times a second, check its table and twice that its subscriber lives.
std::uint64_t trace(Process& child, const Meter& meter, bool publishes) {
  constexpr int syscall_stop = SIGTRAP | 0x80;
  int status = child.wait();
  if (!meter.traced) throw Unavailable("this system forbids ptrace");
  checked(ptrace(PTRACE_SETOPTIONS, child.pid(), nullptr, long{PTRACE_O_TRACESYSGOOD}), "ptrace");

  std::uint64_t calls = 0;
  std::uint64_t checks = 0;
  const Time start = Clock::now();
  for (long signal = 0; WIFSTOPPED(status);) {
    checked(ptrace(PTRACE_SYSCALL, child.pid(), nullptr, signal), "ptrace");
    status = child.wait();
    throw_if_interrupted();
    signal = WSTOPSIG(status) == syscall_stop ? 0 : WSTOPSIG(status);
    if (!WIFSTOPPED(status) || signal != 0 || !meter.counting) continue;
    __ptrace_syscall_info call{};
    checked(ptrace(PTRACE_GET_SYSCALL_INFO, child.pid(), sizeof call, &call), "ptrace");
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY) continue;
    // To ask whether a subscriber lives, a publisher checks its descriptor and then tests a lock.
    const bool is_probe = call.entry.nr == SYS_lseek || call.entry.nr == SYS_fcntl;
    ++(call.entry.nr == SYS_newfstatat || (publishes && is_probe) ? checks : calls);
  }
  if (status != 0) throw std::runtime_error("the traced process failed");
  const Duration time = Clock::now() - start;
  const auto timed_checks =
      static_cast<std::uint64_t>(2 * (time / 900ms + 1) + (publishes ? 4 * (time / 250ms + 1) : 0));
  return calls + checks - std::min(checks, timed_checks);
}

/// Either side of a round trip both adds and reads, so tracing one covers the whole path.
template <Transport T>
Round count_costs(Cost cost, const Setup& setup, Duration length) {
  T there(setup);
  T back(setup);
  const std::shared_ptr<Meter> meter = share<Meter>();
  const Process echo([&] {
    pin_to_side(1);
    Duplex<T> duplex(there, back, setup, 1);
    for (;;) duplex.echo();
  });
  Process leader([&] {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) return;
    meter->traced = true;
    checked(raise(SIGSTOP), "raise");
    alarm(patience / 1s);
    pin_to_side(0);
    Duplex<T> duplex(there, back, setup, 0);
    lead_counted(duplex, length, *meter);
    _exit(EXIT_SUCCESS);
  });

  const std::uint64_t system_calls = trace(leader, *meter, std::is_same_v<T, PubSub>);
  const std::uint64_t count = cost == Cost::system_calls ? system_calls : meter->allocations;
  if (count == 0) throw std::runtime_error("the counter missed a deliberate call");
  return {1e6 * static_cast<double>(count - 1) / static_cast<double>(meter->round_trips)};
}

}  // namespace

Trial plain_cost_trial(Cost cost, const Setup& setup) {
  return std::bind_front(count_costs<Shmq<Reading::plain>>, cost, setup);
}

Trial group_cost_trial(Cost cost, const Setup& setup) {
  return std::bind_front(count_costs<Shmq<Reading::group>>, cost, setup);
}

Trial list_cost_trial(Cost cost, const Setup& setup) {
  return std::bind_front(count_costs<ListQueue<1>>, cost, setup);
}

Trial pubsub_cost_trial(Cost cost, const Setup& setup) {
  return std::bind_front(count_costs<PubSub>, cost, setup);
}

}  // namespace bench
