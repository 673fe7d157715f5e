// The content of the demo's entries, which shows whether it arrived intact.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace shmq::demo {

/// A clock that reads the same in all processes of a machine.
using Clock = std::chrono::steady_clock;

class Payload {
 public:
  Payload(std::uint64_t number, Clock::time_point sent);

  /// Empty unless these are, in size and in every bit, the bytes() of some payload.
  static std::optional<Payload> verify(std::span<const std::byte> bytes);

  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] Clock::time_point sent() const { return sent_; }
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(this, 1));
  }

  friend bool operator==(const Payload&, const Payload&) = default;

 private:
  Payload() = default;

  std::uint64_t number_ = 0;
  Clock::time_point sent_;
  std::array<std::uint64_t, 6> filler_{};  // Follows from the two above.
};

}  // namespace shmq::demo
