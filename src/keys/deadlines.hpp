// Lower bounds of deadlines. They form a tree, whose leaves each cover a few buckets of a table's
// index, and whose top is the store's `next_deadline`. So a deadline takes no memory of its own.
//
// SYNC(deadline): a writer puts its record in the index, and then lowers each bound from the leaf
// up. A reaper marks a bound as under review, reads what is below it, and raises it by a CAS.
// Lowering clears the mark, so either the reaper sees the record or its CAS fails. Dying in a
// review leaves a bound that is merely too low.
#pragma once

#include <algorithm>

#include "format/strings_file.hpp"

namespace shmq::keys {

/// Wall-clock milliseconds. A key expires once they are past its deadline; zero means never.
using DeadlineMs = std::uint64_t;

constexpr bool is_past(DeadlineMs deadline, std::uint64_t now_ms) noexcept {
  return deadline != 0 && deadline < now_ms;
}
constexpr DeadlineMs nearer(DeadlineMs one, DeadlineMs other) noexcept {
  return std::min(one - 1, other - 1) + 1;
}

class Bound {
 public:
  explicit Bound(format::Shared<std::uint64_t>& word) noexcept : word_(word) {}

  [[nodiscard]] DeadlineMs get() const noexcept { return Ms::get(word_.load(seq_cst)); }

  /// Returns whether the bound has come nearer, or was about to be raised.
  bool lower(DeadlineMs deadline) const noexcept {
    for (std::uint64_t seen = word_.load(seq_cst);;) {
      const std::uint64_t next = with(seen, nearer(Ms::get(seen), std::min(deadline, Ms::max)));
      if (next == seen) return false;
      if (word_.compare_exchange(seen, next, seq_cst)) return true;
    }
  }

  /// Sets the bound to what `find_nearest` returns, unless a writer comes between. Returns that.
  template <class FindNearest>
  DeadlineMs review(FindNearest find_nearest) const {
    std::uint64_t seen = word_.load(seq_cst);
    while (IsUnderReview::get(seen) == 0) {
      const std::uint64_t marked = seen + Reviews::put(1) + IsUnderReview::put(1);
      if (word_.compare_exchange(seen, marked, seq_cst)) seen = marked;
    }
    const DeadlineMs nearest = std::min(find_nearest(), Ms::max);
    return word_.replace(seen, with(seen, nearest), seq_cst) ? nearest : get();
  }

 private:
  using Ms = format::DeadlineBound::Ms;
  using IsUnderReview = format::DeadlineBound::IsUnderReview;
  using Reviews = format::DeadlineBound::Reviews;

  static std::uint64_t with(std::uint64_t word, DeadlineMs deadline) noexcept {
    return Reviews::put(Reviews::get(word)) | Ms::put(deadline);
  }

  format::Shared<std::uint64_t>& word_;
};

}  // namespace shmq::keys
