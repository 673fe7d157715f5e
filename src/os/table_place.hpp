// Spreads objects over a small table that each thread keeps for them.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// An index that no other living TablePlace has, as long as there are no more than `count` of them.
/// It only avoids collisions: whoever uses the table must still check whose the entry is.
class TablePlace : boost::noncopyable {
 public:
  static constexpr unsigned count = 64;

  /// If all places are taken, it shares the one that `spread` chooses.
  explicit TablePlace(std::uint64_t spread) noexcept : index_(spread % count) {
    std::uint64_t seen = taken.load(std::memory_order_relaxed);  // The bits guard no other data.
    while (seen != UINT64_MAX && bit_ == 0) {
      const auto free = static_cast<unsigned>(std::countr_one(seen));
      const std::uint64_t bit = std::uint64_t{1} << free;
      if (!taken.compare_exchange_weak(seen, seen | bit, std::memory_order_relaxed)) continue;
      bit_ = bit;
      index_ = free;
    }
  }
  ~TablePlace() { taken.fetch_and(~bit_, std::memory_order_relaxed); }

  [[nodiscard]] std::size_t index() const noexcept { return index_; }

 private:
  static inline constinit std::atomic<std::uint64_t> taken{0};

  std::size_t index_;
  std::uint64_t bit_ = 0;
};

}  // namespace shmq::os
