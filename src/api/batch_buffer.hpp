// The storage behind a Batch. A reader keeps and lends out its buffers, so reads do not allocate.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <type_traits>
#include <vector>

#include <shmq/entry.hpp>

#include "api/state.hpp"
#include "log/pin.hpp"

namespace shmq::detail {

class BatchBuffer {
 public:
  struct Release {
    void operator()(BatchBuffer* buffer) const noexcept { buffer->release(); }
  };
  using Owned = std::unique_ptr<BatchBuffer, Release>;

  static Owned make(std::shared_ptr<StreamState> stream) {
    return Owned(new BatchBuffer(std::move(stream)));
  }

  /// The log that a batch was read from. The batch is not empty.
  static const Log& log_of(const Batch& batch) noexcept { return batch.buffer_->pin_.log(); }

  [[nodiscard]] log::Pin& pin() noexcept { return pin_; }
  [[nodiscard]] std::vector<Entry>& entries() noexcept { return entries_; }

  [[nodiscard]] bool is_lent() const noexcept {
    return references_.load(format::acquire) != 1;  // SYNC(buffer)
  }

  /// Runs `fill`, which may return how many entries were missed, and lends out the result.
  template <class Fill>
  [[gnu::always_inline]] Batch lend(Fill fill) {
    entries_.clear();
    pin_.drop();  // A forked child must not go on with its parent's hazard slot.
    std::uint64_t missed = 0;
    try {
      if constexpr (std::is_void_v<decltype(fill())>) {
        fill();
      } else {
        missed = fill();
      }
    } catch (...) {
      pin_.drop();
      throw;
    }
    Batch batch;
    batch.missed_ = missed;
    if (entries_.empty()) [[unlikely]] {
      pin_.drop();
    } else {
      references_.store(2, relaxed);  // No other thread knows of the buffer yet.
      batch.buffer_ = this;
      batch.entries_ = entries_;
    }
    return batch;
  }

  [[gnu::always_inline]] void release() noexcept {
    if (references_.fetch_sub(1, acq_rel) == 1) [[unlikely]]  // SYNC(buffer)
      destroy();
  }

 private:
  [[gnu::noinline]] void destroy() noexcept { delete this; }

  explicit BatchBuffer(std::shared_ptr<StreamState> stream) noexcept
      : stream_(std::move(stream)), pin_(*stream_->log) {}

  std::shared_ptr<StreamState> stream_;  // Keeps the mapping.
  log::Pin pin_;
  std::vector<Entry> entries_;
  std::atomic<unsigned> references_{1};  // Its owner, and the Batch if it is lent.
};

class BufferPool {
 public:
  /// Returns a buffer that is not lent.
  [[gnu::always_inline]] BatchBuffer& take(const std::shared_ptr<StreamState>& stream) {
    const BatchBuffer::Owned& first = buffers_.front();
    if (first && !first->is_lent()) [[likely]]
      return *first;
    return search(stream);
  }

 private:
  [[gnu::noinline]] BatchBuffer& search(const std::shared_ptr<StreamState>& stream) {
    for (BatchBuffer::Owned& buffer : buffers_) {
      if (!buffer) buffer = BatchBuffer::make(stream);
      if (!buffer->is_lent()) return *buffer;
    }
    // All are lent. The Batch that has the last buffer becomes its only owner.
    buffers_.back() = BatchBuffer::make(stream);
    return *buffers_.back();
  }

  std::array<BatchBuffer::Owned, 16> buffers_;
};

}  // namespace shmq::detail
