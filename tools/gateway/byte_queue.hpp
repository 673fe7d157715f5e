#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

namespace shmq::gateway {

/// Bytes that join at the back and leave at the front. Only room(), append() and trim() move them,
/// so a read into room() may be under way while the front is consumed.
class ByteQueue {
 public:
  [[nodiscard]] std::string_view bytes() const noexcept { return {data_.get() + begin_, size()}; }
  [[nodiscard]] std::size_t size() const noexcept { return end_ - begin_; }
  [[nodiscard]] bool empty() const noexcept { return begin_ == end_; }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

  /// At least this many bytes at the back, to fill and then commit().
  std::span<char> room(std::size_t least) {
    if (empty()) begin_ = end_ = 0;
    if (capacity_ - end_ < least) make_room(least);
    return {data_.get() + end_, capacity_ - end_};
  }
  void commit(std::size_t count) noexcept { end_ += count; }
  void append(std::string_view more) {
    std::ranges::copy(more, room(more.size()).data());
    commit(more.size());
  }
  void consume(std::size_t count) noexcept { begin_ += count; }
  /// Keeps only the first `count` bytes.
  void truncate(std::size_t count) noexcept { end_ = begin_ + count; }

  /// Gives back what a burst took, once it has passed.
  void trim() {
    if (capacity_ > kept_bytes && size() < least_bytes) move_to(2 * least_bytes);
  }

 private:
  static constexpr std::size_t least_bytes = 4096;
  static constexpr std::size_t kept_bytes = std::size_t{128} << 10;

  // Each byte is moved a bounded number of times, on average.
  void make_room(std::size_t least) {
    if (begin_ >= size() && capacity_ - size() >= least) {
      std::memmove(data_.get(), data_.get() + begin_, size());
      end_ = size();
      begin_ = 0;
    } else {
      move_to(std::max(least_bytes, size() + std::max(size() / 2, least) + least_bytes));
    }
  }

  void move_to(std::size_t capacity) {
    auto data = std::make_unique_for_overwrite<char[]>(capacity);
    std::ranges::copy(bytes(), data.get());
    end_ = size();
    begin_ = 0;
    data_ = std::move(data);
    capacity_ = capacity;
  }

  std::unique_ptr<char[]> data_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace shmq::gateway
