#pragma once

#include <compare>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include <shmq/export.hpp>

namespace shmq {

/// An entry's identity, written `<ms>-<seq>`. IDs rise strictly within a stream. A plain value.
struct SHMQ_API Id {
  std::uint64_t ms = 0;   ///< Milliseconds since the Unix epoch, unless the writer chose the ID.
  std::uint64_t seq = 0;  ///< Orders the entries of one millisecond.

  /// `0-0`, which no entry has.
  static constexpr Id min() noexcept { return {}; }
  static constexpr Id max() noexcept { return {UINT64_MAX, UINT64_MAX}; }

  /// Reads `<ms>-<seq>`, or a bare `<ms>` with `missing_seq`. Empty if the text is neither.
  static std::optional<Id> parse(std::string_view text, std::uint64_t missing_seq = 0) noexcept;

  /// The smallest ID above this one. Empty for max().
  [[nodiscard]] constexpr std::optional<Id> next() const noexcept {
    if (seq != UINT64_MAX) return Id{ms, seq + 1};
    if (ms != UINT64_MAX) return Id{ms + 1, 0};
    return std::nullopt;
  }

  /// The largest ID below this one. Empty for min().
  [[nodiscard]] constexpr std::optional<Id> previous() const noexcept {
    if (seq != 0) return Id{ms, seq - 1};
    if (ms != 0) return Id{ms - 1, UINT64_MAX};
    return std::nullopt;
  }

  friend constexpr auto operator<=>(const Id&, const Id&) = default;
};

SHMQ_API std::string to_string(Id id);
SHMQ_API std::ostream& operator<<(std::ostream& out, Id id);

}  // namespace shmq
