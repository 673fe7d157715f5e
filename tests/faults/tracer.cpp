#include "faults/tracer.hpp"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <unordered_map>

#include "faults/campaign.hpp"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SHMQ_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SHMQ_SANITIZED
#endif
#endif

// The linker's names for the bounds of this program's code, and for the two sides of --wrap.
extern "C" {
extern const char code_start[] __asm__("__executable_start");
extern const char code_end[] __asm__("etext");
int real_clock(clockid_t clock, timespec* time) __asm__("__real_clock_gettime");
int wrapped_clock(clockid_t clock, timespec* time) __asm__("__wrap_clock_gettime");
}

namespace {

struct Script {
  bool running = false;
  std::int64_t wall_us = 1'700'000'000'000'000;
  std::int64_t skipped_us = 0;  // Apart, since a tracee may be paused while it adds to the other.
  std::int64_t monotonic_us = 1'000'000'000'000'000;
};
thread_local Script script;

}  // namespace

int wrapped_clock(clockid_t clock, timespec* time) {
  if (!script.running) return real_clock(clock, time);
  if (clock == CLOCK_REALTIME) {
    // Always a millisecond's last nanosecond, or the library would go by the cycle counter.
    const std::int64_t ms = ((script.wall_us += 150) + script.skipped_us) / 1000;
    *time = {ms / 1000, ms % 1000 * 1'000'000 + 999'999};
  } else {
    const std::int64_t us = script.monotonic_us += 25;
    *time = {us / 1'000'000, us % 1'000'000 * 1000};
  }
  return 0;
}

namespace shmq::test {
namespace {

template <class T>
std::uintptr_t address_of(T* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

bool is_own_code(std::uintptr_t address) {
  return address >= address_of(code_start) && address < address_of(code_end);
}

void control(decltype(PTRACE_CONT) request, pid_t pid, std::uintptr_t address = 0,
             std::uintptr_t data = 0) {
  if (::ptrace(request, pid, address, data) != 0) {
    throw std::system_error(errno, std::generic_category(), "ptrace");
  }
}

// All that depends on the processor.
#if defined(__x86_64__)
constexpr bool knows_processor = true;
constexpr std::uint64_t trap_instruction = 0xcc;
constexpr std::uint64_t system_call_instruction = 0x050f;

[[gnu::always_inline]] inline void trap() { __asm__ volatile("int3" ::: "memory"); }
auto& next_instruction(auto& state) { return state.rip; }
std::uintptr_t first_argument(const user_regs_struct& state) { return state.rdi; }
bool asks_for_futex_wait(const user_regs_struct& state) {
  return state.rax == SYS_futex && (state.rsi & 0x7f) == FUTEX_WAIT_BITSET;
}
constexpr auto get_registers = PTRACE_GETREGS;
constexpr auto set_registers = PTRACE_SETREGS;
#else
constexpr bool knows_processor = false;
constexpr std::uint64_t trap_instruction = 0;
constexpr std::uint64_t system_call_instruction = 0;

void trap() {}
auto& next_instruction(auto& state) { return state.pc; }
std::uintptr_t first_argument(const user_regs_struct& /*state*/) { return 0; }
bool asks_for_futex_wait(const user_regs_struct& /*state*/) { return false; }
constexpr auto get_registers = PTRACE_GETREGSET;
constexpr auto set_registers = PTRACE_SETREGSET;
#endif

// A call of this ends every trace. The store keeps it from being merged with another function.
thread_local volatile bool operation_has_ended = false;
[[gnu::noinline]] void end_operation() { operation_has_ended = true; }

}  // namespace

std::optional<std::string> why_tracing_is_impossible() {
#ifdef SHMQ_SANITIZED
  return "a sanitizer's runtime takes another path on every run";
#else
  if (!knows_processor) return "the stepper knows only x86-64";
  if (!is_own_code(address_of(&error_category))) return "the library is not linked statically";
  Child probe([] { ::_exit(::ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 ? 0 : 1); });
  if (!probe.succeeds()) return "ptrace is not permitted here";
  return std::nullopt;
#endif
}

void script_clocks() { script.running = true; }

void advance_wall_clock(std::chrono::milliseconds time) {
  script.skipped_us += std::chrono::microseconds(time).count();
}

std::string describe(const Point& point) {
  Dl_info object{};
  ::dladdr(reinterpret_cast<void*>(point.address), &object);
  std::ostringstream text;
  text << object.dli_fname << " 0x" << std::hex << point.address - address_of(object.dli_fbase);
  return text.str();
}

void traced(const std::function<void()>& operation) {
  control(PTRACE_TRACEME, 0);
  trap();
  operation();
  end_operation();
}

Tracee::Tracee(const std::function<void()>& body, std::function<void()> wake)
    : child_(body), wake_(std::move(wake)) {
  await_trap();
}

Trace Tracee::record(const std::function<bool()>& enough) {
  Trace trace;
  std::unordered_map<std::uintptr_t, std::size_t> after_last_visit;
  std::size_t last_own = 0;
  bool copying = false;
  for (std::uintptr_t previous = 0;;) {
    const user_regs_struct state = registers();
    const std::uintptr_t address = next_instruction(state);
    const bool own = is_own_code(address);
    copying = !own && (copying || (is_own_code(previous) && starts_copy_to_store(state)));
    if ((own || copying) && address != previous) {
      // Copies to private memory run the same code unrecorded, so enter a copy from its call.
      trace.push_back({address, std::max(after_last_visit[address], own ? 0 : last_own)});
      after_last_visit[address] = trace.size();
      if (own) last_own = trace.size() - 1;
      if (address == address_of(&end_operation) || (enough && enough())) return trace;
    }
    if (is_about_to_sleep(state)) {
      require(static_cast<bool>(wake_), "the operation sleeps, and nothing is to wake it");
      trace.back().sleeps = true;
      wake_();
    }
    previous = address;
    control(PTRACE_SINGLESTEP, child_.pid());
    await_trap();
  }
}

void Tracee::run_to(const Trace& trace, std::size_t goal) {
  while (at_ < goal) {
    if (trace[at_].sleeps) wake_();
    std::size_t next = at_ + 1;
    for (std::size_t later = next; later < goal && !trace[later].sleeps;) {
      if (trace[++later].reachable_from <= at_) next = later;
    }
    hop_to(trace[next].address);
    at_ = next;
  }
}

// The child was forked from this thread, so its script has the same address.
void Tracee::catch_up_wall_clock() const {
  const std::uintptr_t address = address_of(&script.skipped_us);
  const std::int64_t behind = script.wall_us + script.skipped_us -
                              static_cast<std::int64_t>(peek(address_of(&script.wall_us)));
  control(PTRACE_POKEDATA, child_.pid(), address,
          static_cast<std::uint64_t>(std::max(static_cast<std::int64_t>(peek(address)), behind)));
}

bool Tracee::finishes() {
  control(PTRACE_DETACH, child_.pid());
  return child_.succeeds();
}

user_regs_struct Tracee::registers() const {
  user_regs_struct state{};
  control(get_registers, child_.pid(), 0, address_of(&state));
  return state;
}

std::uint64_t Tracee::peek(std::uintptr_t address) const {
  errno = 0;
  const long word = ::ptrace(PTRACE_PEEKTEXT, child_.pid(), address, 0);
  if (errno != 0) throw std::system_error(errno, std::generic_category(), "ptrace");
  return static_cast<std::uint64_t>(word);
}

bool Tracee::starts_copy_to_store(const user_regs_struct& state) const {
  static const std::array copiers{::dlsym(RTLD_DEFAULT, "memcpy"), ::dlsym(RTLD_DEFAULT, "memmove"),
                                  ::dlsym(RTLD_DEFAULT, "memset")};
  if (std::ranges::count(copiers, reinterpret_cast<void*>(next_instruction(state))) == 0) {
    return false;
  }
  std::ifstream mappings("/proc/" + std::to_string(child_.pid()) + "/maps");
  for (std::string line; std::getline(mappings, line);) {
    std::size_t dash = 0;
    if (std::stoull(line, &dash, 16) <= first_argument(state) &&
        first_argument(state) < std::stoull(line.substr(dash + 1), nullptr, 16)) {
      return line.find("/dev/shm/") != std::string::npos;
    }
  }
  return false;
}

bool Tracee::is_about_to_sleep(const user_regs_struct& state) const {
  return asks_for_futex_wait(state) &&
         (peek(next_instruction(state)) & 0xffff) == system_call_instruction;
}

// Leaves a child that has ended for `child_` to collect.
void Tracee::await_trap() const {
  siginfo_t info{};
  while (::waitid(P_PID, static_cast<id_t>(child_.pid()), &info, WEXITED | WNOWAIT) != 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "waitid");
  }
  require(info.si_code == CLD_TRAPPED, "the traced child failed or left its recorded path");
  require(info.si_status == SIGTRAP, "the traced child got signal ", info.si_status);
  ++heartbeat;
}

void Tracee::hop_to(std::uintptr_t address) const {
  const std::uint64_t code = peek(address);
  control(PTRACE_POKETEXT, child_.pid(), address, (code & ~std::uint64_t{0xff}) | trap_instruction);
  control(PTRACE_CONT, child_.pid());
  await_trap();
  control(PTRACE_POKETEXT, child_.pid(), address, code);
  user_regs_struct state = registers();
  next_instruction(state) = address;
  control(set_registers, child_.pid(), 0, address_of(&state));
}

}  // namespace shmq::test
