// Copying shared structs out of a file.
//
// Observers use pread and no mapping. Reading a hole through a mapping gives it a page, or raises
// SIGBUS if there is none to give, and without a pin any segment can become a hole at any moment.
//
// The price is that one copy is no snapshot: its bytes are read in any order, and a word may tear.
// Order holds only from one copy to the next. So a reader first learns that something is committed,
// then copies it, and then checks that its slot has not been reused. SYNC(commit), SYNC(reuse).
#pragma once

#include <algorithm>
#include <atomic>
#include <new>
#include <span>
#include <string>
#include <vector>

#include <shmq/error.hpp>

#include "format/table.hpp"
#include "os/file.hpp"

namespace shmq::observe {

/// Reads a word of a private copy, which no other process can change.
template <class T>
T peek(const format::Shared<T>& word) noexcept {
  return word.load(relaxed);
}
inline format::Pair peek(const format::SharedPair& pair) noexcept {
  return {peek(pair.low), peek(pair.high)};
}

/// What is wrong with a file, as a clause: "it is cut short". It never leaves the library.
struct Damage {
  std::string fault;
};

/// Throws Damage if a decoder has found a fault.
inline void require_sound(format::Fault fault) {
  if (fault != nullptr) throw Damage{fault};
}

inline void require(bool holds, format::Fault fault) {
  if (!holds) throw Damage{fault};
}

/// Returns a table's limit, or throws Damage if a table of `most` items cannot have it.
inline std::uint32_t checked_limit(std::uint32_t limit, std::size_t most) {
  require(format::is_possible_limit(limit, most), format::impossible_table_size);
  return limit;
}

inline void copy_bytes(const os::File& file, std::uint64_t offset, std::span<std::byte> into) {
  require(offset <= INT64_MAX / 2 && file.read_at(offset, into) == into.size(), "it is cut short");
#ifndef SHMQ_THREAD_SANITIZER
  std::atomic_thread_fence(format::acquire);
#endif
}

template <class T>
T copy_value(const os::File& file, std::uint64_t offset) {
  T value{};
  copy_bytes(file, offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

template <class T>
std::vector<T> copy_array(const os::File& file, std::uint64_t offset, std::size_t count) {
  std::vector<T> items(count);
  copy_bytes(file, offset, std::as_writable_bytes(std::span(items)));
  return items;
}

/// The first `Size` bytes of a T.
template <class T, std::size_t Size = sizeof(T)>
class Copy {
 public:
  Copy(const os::File& file, std::uint64_t offset) : blocks_(1) {
    copy_bytes(file, offset, blocks_[0].bytes);
  }

  const T& operator*() const noexcept {
    return *std::launder(reinterpret_cast<const T*>(blocks_.data()));
  }
  const T* operator->() const noexcept { return &**this; }

 private:
  struct alignas(T) Block {
    std::byte bytes[Size];
  };
  std::vector<Block> blocks_;
};

/// Reads a part of a file that no longer changes, in few system calls if it is read upwards.
class Window {
 public:
  Window(const os::File& file, std::uint64_t base, std::uint64_t size) noexcept
      : file_(file), base_(base), size_(size) {}

  /// The bytes are valid until the next call, and aligned as `offset` is.
  std::span<const std::byte> at(std::uint64_t offset, std::uint64_t size) {
    if (offset > size_ || size > size_ - offset) throw Damage{"a record is out of place"};
    if (offset < start_ || offset + size > start_ + bytes_.size()) {
      stride_ = std::min(2 * stride_, longest_stride);
      start_ = offset / 8 * 8;
      bytes_.resize(std::min(size_ - start_, std::max(offset + size - start_, stride_)));
      copy_bytes(file_, base_ + start_, bytes_);
    }
    return std::span(bytes_).subspan(offset - start_, size);
  }
  template <class T>
  const T& as(std::uint64_t offset, std::uint64_t more = 0) {
    return *reinterpret_cast<const T*>(at(offset, sizeof(T) + more).data());
  }

 private:
  static constexpr std::uint64_t longest_stride = 64U << 10;

  const os::File& file_;
  std::uint64_t base_;
  std::uint64_t size_;
  std::uint64_t start_ = 0;
  std::uint64_t stride_ = 128;
  std::vector<std::byte> bytes_;
};

/// Thrown when a writer has retired or replaced what was being read, so the read must start again.
struct Overtaken {};

/// Runs `look` until it is not overtaken. Damage counts once it has shown three times running,
/// which a torn word does not.
template <class Look>
auto persistently(Look look) {
  constexpr int most_tries = 10'000;
  for (int tries = 0, faults = 0; tries < most_tries; ++tries) {
    try {
      return look();
    } catch (const Overtaken&) {
      faults = 0;
    } catch (const Damage&) {
      if (++faults == 3) throw;
    }
  }
  throw Error(std::make_error_code(std::errc::resource_unavailable_try_again),
              "a key is changing faster than it can be read; try again");
}

}  // namespace shmq::observe
