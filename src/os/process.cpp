#include "os/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>

#include "os/failure.hpp"

namespace shmq::os {

constinit std::atomic<std::uint32_t> detail::forks{1};

namespace {

// SYNC(fork): every access to these counts and to the table is sequentially consistent. A thread
// fills an entry and then reads `forks_begun`. A fork raises that and then copies the table.
constexpr auto in_fork_order = std::memory_order_seq_cst;
constinit std::atomic<std::uint64_t> forks_begun{0};
constinit std::atomic<std::uint64_t> forks_ended{0};

// An entry is a descriptor in its high half, and this flag and the tag in its low half. The kernel
// copies a process's descriptors before its memory, so a child may get a descriptor whose entry
// has been given up meanwhile. Such an entry therefore keeps its content, and is reused only while
// no fork is under way.
constexpr std::uint64_t entry_is_taken = std::uint64_t{1} << 31;

struct ClosingTable {
  std::array<std::atomic<std::uint64_t>, 63> entries{};
  std::atomic<ClosingTable*> next{nullptr};  // Never freed.
};
constinit ClosingTable closing_table;

ClosingTable& table_after(ClosingTable& table) {
  ClosingTable* next = table.next.load(in_fork_order);
  if (next != nullptr) return *next;
  auto fresh = std::make_unique<ClosingTable>();
  return table.next.compare_exchange_strong(next, fresh.get(), in_fork_order) ? *fresh.release()
                                                                              : *next;
}

void begin_child() {
  detail::forks.fetch_add(1, std::memory_order_relaxed);
  forks_ended.store(forks_begun.load(in_fork_order), in_fork_order);
  for (ClosingTable* table = &closing_table; table != nullptr;
       table = table->next.load(in_fork_order)) {
    for (auto& entry : table->entries) {
      const std::uint64_t word = entry.exchange(0, in_fork_order);
      const auto descriptor = static_cast<int>(word >> 32);
      const auto tag = static_cast<DescriptorTag>(word % entry_is_taken);
      if (word != 0 && has_tag(descriptor, tag)) ::close(descriptor);
    }
  }
}

// Runs at load time: a registration on first use could race with a fork in another thread. The C
// library drops the handlers when a plug-in is unloaded.
[[gnu::constructor(101)]] void watch_for_fork() {
  ::pthread_atfork([] { forks_begun.fetch_add(1, in_fork_order); },
                   [] { forks_ended.fetch_add(1, in_fork_order); }, begin_child);
}

constinit std::atomic<std::uint64_t> serials_drawn{0};

}  // namespace

CloseOnFork::CloseOnFork() noexcept : forks_ended_(forks_ended.load(in_fork_order)) {}

CloseOnFork::~CloseOnFork() {
  if (entry_ != nullptr && incarnation_ == incarnation()) {
    entry_->fetch_and(~entry_is_taken, in_fork_order);
  }
}

bool CloseOnFork::cover(int descriptor, DescriptorTag tag) {
  const auto overlapped_a_fork = [this] { return forks_begun.load(in_fork_order) != forks_ended_; };
  const std::uint64_t ours = static_cast<std::uint64_t>(descriptor) << 32 | entry_is_taken | tag;
  for (ClosingTable* table = &closing_table;; table = &table_after(*table)) {
    for (auto& entry : table->entries) {
      std::uint64_t word = entry.load(in_fork_order);
      if ((word & entry_is_taken) != 0) continue;
      if (overlapped_a_fork()) return false;
      if (!entry.compare_exchange_strong(word, ours, in_fork_order)) continue;
      entry_ = &entry;
      return !overlapped_a_fork();
    }
  }
}

// Under RTLD_GLOBAL, inline code of one copy can hand an object to another. The counter's address
// keeps their serials apart.
std::uint64_t next_serial() noexcept {
  return (reinterpret_cast<std::uintptr_t>(&serials_drawn) << 16) +
         serials_drawn.fetch_add(1, std::memory_order_relaxed);  // Only unique.
}

std::uint32_t process_id() noexcept { return static_cast<std::uint32_t>(::getpid()); }

std::thread start_thread(const char* name, std::function<void()> body) {
  sigset_t every{};
  sigset_t before{};
  ::sigfillset(&every);
  ::pthread_sigmask(SIG_SETMASK, &every, &before);  // A new thread inherits its creator's mask.
  const Finally restore{[&] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }};
  return std::thread([name, run = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name);
    run();
  });
}

}  // namespace shmq::os
