// The times that commands give keys, and how long they block.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>

#include <shmq/options.hpp>

namespace shmq::commands {

inline Time time_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

/// In milliseconds.
enum class TimeUnit : std::int64_t { milliseconds = 1, seconds = 1000 };

/// Counted from now, or from the epoch. Refuses one that ends beyond 64 bits of milliseconds.
std::chrono::milliseconds parse_time(std::string_view text, TimeUnit unit, bool is_absolute,
                                     std::string_view command);
[[noreturn]] void refuse_expire_time(std::string_view command);

/// For a command's timeout in whole milliseconds, where zero is for ever. Refuses one that is
/// negative, or ends beyond 64 bits of milliseconds.
Duration block_for(long double timeout_ms);

/// What is left of a command's time to block, which runs from the construction.
class Countdown {
 public:
  explicit Countdown(Duration block) : block_(block) {}

  [[nodiscard]] Duration left() const {
    if (block_ == forever) return forever;
    return std::max(block_ - (std::chrono::steady_clock::now() - start_), Duration::zero());
  }
  [[nodiscard]] bool is_over() const { return left() == Duration::zero(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Duration block_;
};

}  // namespace shmq::commands
