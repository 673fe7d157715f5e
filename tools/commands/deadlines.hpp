// The times that commands give keys.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace shmq::commands {

/// In milliseconds.
enum class TimeUnit : std::int64_t { milliseconds = 1, seconds = 1000 };

/// Counted from now, or from the epoch. Refuses one that ends beyond 64 bits of milliseconds.
std::chrono::milliseconds parse_time(std::string_view text, TimeUnit unit, bool is_absolute,
                                     std::string_view command);
[[noreturn]] void refuse_expire_time(std::string_view command);

}  // namespace shmq::commands
