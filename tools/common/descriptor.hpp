#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace shmq::common {

/// Owns a file descriptor, or a negative number.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) noexcept : number_(number) {}
  /// Takes a system call's result, and throws errno with `what` if that failed.
  Descriptor(int number, const char* what) : number_(number) {
    if (!is_open()) throw std::system_error(errno, std::generic_category(), what);
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  [[nodiscard]] bool is_open() const noexcept { return number_ >= 0; }
  [[nodiscard]] int get() const noexcept { return number_; }

 private:
  int number_;
};

}  // namespace shmq::common
