#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <type_traits>

namespace shmq::demo {

/// An array, all zeroes at first, that a process shares with the children that it forks later. It
/// has no name, so it takes no room in /dev/shm and cannot be left behind.
template <class T>
class SharedArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit SharedArray(std::size_t size) : size_(size) {
    void* memory =
        mmap(nullptr, size * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
    items_ = static_cast<T*>(memory);
  }
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;
  ~SharedArray() { munmap(items_, size_ * sizeof(T)); }

  [[nodiscard]] std::size_t size() const { return size_; }
  T& operator[](std::size_t index) const { return items_[index]; }
  [[nodiscard]] T* begin() const { return items_; }
  [[nodiscard]] T* end() const { return items_ + size_; }

 private:
  T* items_ = nullptr;
  std::size_t size_;
};

}  // namespace shmq::demo
