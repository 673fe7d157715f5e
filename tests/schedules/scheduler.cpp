#include "schedules/scheduler.hpp"

#include <cxxabi.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "format/shared.hpp"
#include "os/futex.hpp"

namespace shmq::test::scheduler {
namespace {

using format::Touch;

// Several times what the longest scenario takes.
constexpr std::uint64_t access_limit = 2'000'000;
constexpr std::size_t stack_bytes = std::size_t{512} << 10;

enum class Status : std::uint8_t { ready, asleep, locked_out, finished };

struct Fiber {
  ucontext_t context{};
  const std::function<void()>* body = nullptr;
  Status status = Status::ready;
  std::int64_t priority = 0;
  std::uint64_t accesses = 0;
  unsigned reads_in_a_row = 0;
  const void* futex = nullptr;
  os::Instant deadline{};
  CallTrace trace;
  // The C++ runtime keeps the exceptions in flight per thread, in two words.
  std::array<void*, 2> exceptions{};
};

os::Instant monotonic{std::chrono::hours(1)};
std::uint64_t wall_readings = 0;
bool someone_died = false;

// The mappings that hold each process's file locks: see os::ByteLock.
std::map<void*, std::size_t> lock_owners;
std::optional<std::size_t> acting;

class Run {
 public:
  Run(const std::vector<std::function<void()>>& processes, const Plan& plan, const Hooks& hooks);

  Totals to_end();
  void before(Touch touch);
  void suspend(Status status);
  bool wake(const void* futex);
  void check_after_write() {
    try {
      if (std::exchange(wrote_, false)) hooks_.after_write();
    } catch (const std::exception& error) {
      hooks_.fail(error.what());
    }
  }
  void retry_locks() {
    for (Fiber& fiber : fibers_) {
      if (fiber.status == Status::locked_out) fiber.status = Status::ready;
    }
  }
  Fiber& current() { return fibers_[*acting]; }

 private:
  static void enter();
  Fiber* choose();
  bool unblock();
  void kill();
  void pause() {
    current().priority = --lowest_;
    suspend(Status::ready);
  }
  void follow_seed(Touch touch);

  std::vector<Fiber> fibers_;
  const Plan& plan_;
  const Hooks& hooks_;
  Random random_;
  ucontext_t home_{};
  Totals totals_;
  std::int64_t lowest_ = 0;
  bool wrote_ = false;
  bool by_priority_ = true;
  unsigned switch_odds_ = 0;
  unsigned kill_odds_ = 0;
};

Run* running = nullptr;
bool in_fiber = false;

Run::Run(const std::vector<std::function<void()>>& processes, const Plan& plan, const Hooks& hooks)
    : fibers_(processes.size()), plan_(plan), hooks_(hooks), random_(plan.seed.value_or(0)) {
  if (plan.seed) {
    by_priority_ = random_.below(3) != 0;
    switch_odds_ = by_priority_ ? 64U << random_.below(6) : 16U << random_.below(5);
    kill_odds_ = random_.below(4) == 0 ? 1024U << random_.below(4) : 0;
  }
  for (std::size_t index = 0; index < fibers_.size(); ++index) {
    Fiber& fiber = fibers_[index];
    fiber.body = &processes[index];
    fiber.priority = plan.seed ? random_.below(1000) : 0;
    ::getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp =
        ::mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fiber.context.uc_stack.ss_sp == MAP_FAILED) hooks.fail("there is no memory for a stack");
    fiber.context.uc_stack.ss_size = stack_bytes;
    ::makecontext(&fiber.context, enter, 0);
  }
}

void Run::enter() {
  try {
    (*running->current().body)();
  } catch (const std::exception& error) {
    running->hooks_.fail("process " + std::to_string(*acting) + ": " + error.what());
  }
  running->suspend(Status::finished);
}

Fiber* Run::choose() {
  Fiber* best = nullptr;
  for (Fiber& fiber : fibers_) {
    if (fiber.status != Status::ready) continue;
    if (!by_priority_) fiber.priority = random_.below(1000);
    if (best == nullptr || fiber.priority > best->priority) best = &fiber;
  }
  return best;
}

// For when nobody is ready. False if all have finished.
bool Run::unblock() {
  Fiber* first = nullptr;
  for (Fiber& fiber : fibers_) {
    if (fiber.status == Status::locked_out) {
      retry_locks();
      return true;
    }
    if (fiber.status == Status::asleep && (first == nullptr || fiber.deadline < first->deadline)) {
      first = &fiber;
    }
  }
  if (first == nullptr) return false;
  monotonic = std::max(monotonic, first->deadline);
  first->status = Status::ready;
  first->trace.needed_tick = !someone_died;
  return true;
}

Totals Run::to_end() {
  void* const exceptions = abi::__cxa_get_globals();
  for (;;) {
    Fiber* const next = choose();
    if (next == nullptr) {
      if (!unblock()) return totals_;
      continue;
    }
    for (Fiber& other : fibers_) other.trace.interrupted |= &other != next;
    acting = static_cast<std::size_t>(next - fibers_.data());
    std::memcpy(exceptions, next->exceptions.data(), sizeof next->exceptions);
    in_fiber = true;
    ::swapcontext(&home_, &next->context);
    in_fiber = false;
    std::memcpy(next->exceptions.data(), exceptions, sizeof next->exceptions);
    std::memset(exceptions, 0, sizeof next->exceptions);
  }
}

void Run::suspend(Status status) {
  check_after_write();
  current().status = status;
  ::swapcontext(&current().context, &home_);
}

// Frees its file locks, as the kernel would, and never runs it again.
void Run::kill() {
  for (const auto& [mapping, owner] : std::map(lock_owners)) {  // Unmapping changes the original.
    if (owner == *acting) ::munmap(mapping, 1);
  }
  someone_died = true;
  retry_locks();
  suspend(Status::finished);
}

void Run::follow_seed(Touch touch) {
  // Most reads are the middle of a scan, where one place is much like the next.
  const unsigned weight = touch == Touch::write ? 16 : current().reads_in_a_row < 24 ? 6 : 1;
  if (kill_odds_ != 0 && !someone_died && random_.below(kill_odds_) < weight) kill();
  if (random_.below(switch_odds_) < weight) pause();
}

void Run::before(Touch touch) {
  check_after_write();
  if (++totals_.accesses > access_limit) {
    hooks_.fail("no progress: process " + std::to_string(*acting) + " goes on without end");
  }
  Fiber& fiber = current();
  if (plan_.stop && plan_.stop->process == *acting) {
    const std::uint64_t point = fiber.accesses++;
    if (plan_.stop->kills_later && point == plan_.stop->point + 1) kill();
    if (point == plan_.stop->point) {
      totals_.stopped = true;
      if (plan_.stop->kills) kill();
      pause();
    }
  }
  if (plan_.seed) follow_seed(touch);
  wrote_ = touch == Touch::write;
  fiber.reads_in_a_row = wrote_ ? 0 : fiber.reads_in_a_row + 1;
}

bool Run::wake(const void* futex) {
  for (Fiber& fiber : fibers_) {
    if (fiber.status == Status::asleep && fiber.futex == futex) {
      fiber.status = Status::ready;
      return true;
    }
  }
  return false;
}

// Each process maps the store file at an address of its own, so a futex goes by its file offset.
std::map<const std::byte*, off_t, std::greater<>> file_mappings;

const void* futex_key(const void* word) {
  const auto* const address = static_cast<const std::byte*>(word);
  const auto& [start, offset] = *file_mappings.lower_bound(address);
  return reinterpret_cast<const void*>(address - start + offset);
}

}  // namespace

void attach(std::size_t process, const std::function<void()>& open) {
  acting = process;
  open();
  acting.reset();
}

Totals run(const std::vector<std::function<void()>>& processes, const Plan& plan,
           const Hooks& hooks) {
  Run one(processes, plan, hooks);
  running = &one;
  const Totals totals = one.to_end();
  running = nullptr;
  acting.reset();
  return totals;
}

void begin_call() { running->current().trace = {}; }

CallTrace trace() { return running->current().trace; }

void end_call() {
  running->check_after_write();
  running->retry_locks();
}

void offer_switch() { running->before(Touch::read); }

// The linker sends the library's calls here, so that its mappings are known.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void* __real_mmap(void* address, std::size_t size, int access, int flags, int file, off_t offset);
int __real_munmap(void* address, std::size_t size);

void* __wrap_mmap(void* address, std::size_t size, int access, int flags, int file, off_t offset) {
  void* const mapping = __real_mmap(address, size, access, flags, file, offset);
  if (mapping == MAP_FAILED || file < 0) return mapping;
  if (size != 1) {
    file_mappings[static_cast<const std::byte*>(mapping)] = offset;
  } else if (acting) {
    lock_owners[mapping] = *acting;
  }
  return mapping;
}

int __wrap_munmap(void* address, std::size_t size) {
  file_mappings.erase(static_cast<const std::byte*>(address));
  lock_owners.erase(address);
  return __real_munmap(address, size);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace shmq::test::scheduler

namespace shmq {

using test::scheduler::running;
using test::scheduler::Status;

void format::before_access(const void* /*address*/, Touch touch) noexcept {
  if (test::scheduler::in_fiber) running->before(touch);
}

void os::futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                    Instant deadline) noexcept {
  running->before(format::Touch::read);
  auto& fiber = running->current();
  fiber.trace.needed_tick = false;
  if (word.load() != expected) return;
  fiber.futex = test::scheduler::futex_key(&word);
  fiber.deadline = deadline;
  running->suspend(Status::asleep);
}

bool os::futex_wake(const std::atomic<std::uint32_t>& word) noexcept {
  running->before(format::Touch::write);
  return running->wake(test::scheduler::futex_key(&word));
}

void os::futex_wake_all(const std::atomic<std::uint32_t>& word) noexcept {
  while (futex_wake(word)) {
  }
}

void os::yield() noexcept { running->before(format::Touch::read); }

// Neighbouring entries sometimes share a millisecond and sometimes do not.
std::uint64_t os::wall_ms() noexcept { return 1'000'000 + test::scheduler::wall_readings++ / 3; }

std::uint64_t os::WallClock::read() noexcept { return ms_ = wall_ms(); }

// One reading uses up the default time for polling.
os::Instant os::now() noexcept {
  return test::scheduler::monotonic += std::chrono::microseconds(25);
}

// The wall clock passes only by being read, so the sleeper must come back and look.
os::Instant os::instant_after(std::uint64_t /*ms*/) noexcept {
  return now() + std::chrono::milliseconds(1);
}

os::Instant os::coarse_now() noexcept { return test::scheduler::monotonic; }

void os::sleep_for(std::chrono::microseconds /*duration*/) noexcept {
  running->before(format::Touch::read);
  running->current().trace.waited_for_lock = true;
  running->suspend(Status::locked_out);
}

}  // namespace shmq
