// AddressSanitizer does not police mapped files, so a stray access could land unseen in the next
// mapping. Linked with --wrap=mmap,--wrap=munmap, this sets each mapped file between two stretches
// of forbidden addresses, wider than a 32-bit index can reach. For one source file and one thread.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <map>

namespace shmq::fuzz {

inline constexpr std::size_t guard_bytes = std::size_t{64} << 30;

/// The start and size of each file mapping.
inline std::map<const char*, std::size_t>& mapped_files() {
  static auto* const mappings = new std::map<const char*, std::size_t>;  // Outlives all statics.
  return *mappings;
}

inline bool is_in_a_mapped_file(const char* start, std::size_t size) {
  auto after = mapped_files().upper_bound(start);
  if (after == mapped_files().begin()) return false;
  const auto [base, length] = *--after;
  return static_cast<std::size_t>(start - base) + size <= length;
}

void* real_mmap(void*, std::size_t, int, int, int, off_t) asm("__real_mmap");
int real_munmap(void*, std::size_t) asm("__real_munmap");
inline void* guarded_mmap(void*, std::size_t, int, int, int, off_t) asm("__wrap_mmap");
inline int guarded_munmap(void*, std::size_t) asm("__wrap_munmap");

[[gnu::used]] inline void* guarded_mmap(void* address, std::size_t size, int protection, int flags,
                                        int file, off_t offset) {
  if (address != nullptr || file < 0 || (flags & MAP_SHARED) == 0) {
    return real_mmap(address, size, protection, flags, file, offset);
  }
  void* const reserved =
      real_mmap(nullptr, size + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return reserved;
  char* const start = static_cast<char*>(reserved) + guard_bytes;
  void* const mapping = real_mmap(start, size, protection, flags | MAP_FIXED, file, offset);
  if (mapping == MAP_FAILED) {
    real_munmap(reserved, size + 2 * guard_bytes);
  } else {
    mapped_files()[start] = size;
  }
  return mapping;
}

[[gnu::used]] inline int guarded_munmap(void* address, std::size_t size) {
  char* const start = static_cast<char*>(address);
  if (mapped_files().erase(start) == 0) return real_munmap(address, size);
  return real_munmap(start - guard_bytes, size + 2 * guard_bytes);
}

}  // namespace shmq::fuzz
