// Bounds the memory of one reply, which a short command can make as large as the store, or larger.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "commands/arguments.hpp"

namespace shmq::commands {

class ReplyBudget {
 public:
  ReplyBudget() = default;
  explicit ReplyBudget(std::size_t bytes) noexcept : limit_(bytes) {}

  /// Counts `values` strings or arrays, which hold `bytes` in all.
  void spend(std::size_t bytes, std::size_t values = 1) noexcept {
    spent_ += bytes + values * bytes_per_value;
  }
  /// A command that has changed something must answer with what it has by then.
  [[nodiscard]] bool is_spent() const noexcept { return spent_ > limit_; }
  /// How many more values of this size it takes to spend it.
  [[nodiscard]] std::size_t room_for(std::size_t bytes) const noexcept {
    return is_spent() ? 0 : (limit_ - spent_) / (bytes + bytes_per_value) + 1;
  }
  /// For a command that only reads, before it adds more.
  void check() const {
    if (!is_spent()) return;
    throw Refusal{"ERR the reply would take more than ", std::to_string(limit_),
                  " bytes; ask for less at a time"};
  }

 private:
  static constexpr std::size_t bytes_per_value = 40;

  std::size_t limit_ = SIZE_MAX;
  std::size_t spent_ = 0;
};

}  // namespace shmq::commands
