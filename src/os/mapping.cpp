#include "os/mapping.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

constexpr int madv_guard_install = 102;  // Linux 6.13's, which older headers lack.
constexpr std::size_t guardable_first_page = 4096;

struct Inaccessible {
  void* address;
  bool was_locked;  // By mlockall(MCL_FUTURE), and within the process's limit.
};

[[noreturn]] void fail_to_map(int error, const File& file) {
  if (error != EAGAIN) fail_system(error, "map", file.path());
  fail(std::errc::resource_unavailable_try_again,
       "cannot map " + quote(file.path()) +
           ": this process has called mlockall() and has used up its limit of locked "
           "memory; raise that with ulimit -l, or systemd's LimitMEMLOCK");
}

// The kernel does not fault in a mapping that has no access, even one that it locks.
Inaccessible map_unlocked(const File& file, std::uint64_t offset, std::size_t size, int flags) {
  const auto map = [&](std::size_t bytes) {
    return ::mmap(nullptr, bytes, PROT_NONE, flags, file.descriptor(), static_cast<off_t>(offset));
  };
  if (void* const whole = map(size); whole != MAP_FAILED) {
    const bool is_locked = ::madvise(whole, 1, MADV_DONTNEED) != 0;  // Only that makes it fail.
    if (is_locked) ::munlock(whole, size);
    return {whole, is_locked};
  }
  // It is past the lock limit. One page is within it, and once that is unlocked it can grow.
  void* const page = errno == EAGAIN ? map(1) : MAP_FAILED;
  if (page == MAP_FAILED) fail_to_map(errno, file);
  ::munlock(page, 1);
  void* const grown = ::mremap(page, 1, size, MREMAP_MAYMOVE);
  if (grown != MAP_FAILED) return {grown, false};
  const int error = errno;
  ::munmap(page, 1);
  fail_to_map(error, file);
}

// For a process under mlockall(MCL_FUTURE). A lock counts against the limit with the whole size of
// its mapping, which would leave the host's own allocations nothing.
bool may_lock_without_limit() noexcept {
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return false;
  if (limit.rlim_cur == RLIM_INFINITY) return true;
  // CAP_IPC_LOCK lifts the limit, and only trying shows whether it applies in this namespace.
  const std::size_t beyond = limit.rlim_cur + page_size();
  void* const trial = ::mmap(nullptr, beyond, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && ::munmap(trial, beyond) == 0;
}

void advise(std::span<std::byte> bytes, int advice) noexcept {
  const std::span<std::byte> pages = from_page_start(bytes);
  ::madvise(pages.data(), pages.size(), advice);
}

}  // namespace

std::size_t page_size() noexcept { return static_cast<std::size_t>(::getpagesize()); }

Mapping::Mapping(const File& file, std::uint64_t offset, std::size_t size, Start start,
                 Writes writes)
    : size_(size), lead_(start == Start::guarded && offset != 0 ? page_size() : 0) {
  const std::size_t whole = lead_ + size;
  const auto [address, was_locked] = map_unlocked(
      file, offset - lead_, whole, writes == Writes::reach_file ? MAP_SHARED : MAP_PRIVATE);
  if (::mprotect(address, whole, PROT_READ | PROT_WRITE) != 0) {
    const int error = errno;
    ::munmap(address, whole);
    fail_to_map(error, file);
  }
  data_ = static_cast<std::byte*>(address) + lead_;
  ::madvise(address, whole, MADV_DONTDUMP);  // A core dump would give every hole a page.
  if (file.is_read_at_random()) ::madvise(address, whole, MADV_RANDOM);
  if (start == Start::guarded && (lead_ != 0 || page_size() == guardable_first_page)) {
    has_guard_ = ::madvise(address, 1, madv_guard_install) == 0;
  }
  if (was_locked && may_lock_without_limit()) ::mlock2(address, whole, MLOCK_ONFAULT);
}

Mapping::~Mapping() { ::munmap(data_ - lead_, lead_ + size_); }

void* map_inaccessible(const File& file) { return map_unlocked(file, 0, 1, MAP_SHARED).address; }

std::span<std::byte> from_page_start(std::span<std::byte> bytes) noexcept {
  const std::size_t before = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size();
  return {bytes.data() - before, bytes.size() + before};
}

void populate(std::span<std::byte> bytes) noexcept { advise(bytes, MADV_POPULATE_WRITE); }

// One request reads no more than the device's read-ahead window, which is 128 KiB by default.
void read_ahead(std::span<std::byte> bytes) noexcept {
  constexpr std::size_t window = std::size_t{128} << 10;
  for (std::size_t at = 0; at < bytes.size(); at += window) {
    advise(bytes.subspan(at, std::min(window, bytes.size() - at)), MADV_WILLNEED);
  }
}

void populate_for_reading(std::span<std::byte> bytes) noexcept {
  advise(bytes, MADV_POPULATE_READ);
}

void depopulate(std::span<std::byte> bytes) noexcept { advise(bytes, MADV_DONTNEED); }

void clear_bytes(std::span<std::byte> bytes) noexcept {
  static constexpr std::array<std::byte, 512> zeroes{};
  while (!bytes.empty()) {
    const std::span part = bytes.first(std::min(bytes.size(), zeroes.size()));
    if (std::memcmp(part.data(), zeroes.data(), part.size()) != 0)
      std::ranges::fill(part, std::byte());
    bytes = bytes.subspan(part.size());
  }
}

}  // namespace shmq::os
