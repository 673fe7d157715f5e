#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace shmq::common {

enum class SplitError : std::uint8_t {
  unbalanced_quotes,
  text_after_quote,
  /// Taking it for a space would merge the commands of a file whose lines end in CR alone.
  carriage_return,
  unknown_escape,
};

/// What becomes of a backslash that starts no escape, between double quotes. Redis drops it, which
/// turns "C:\dir" into "C:dir".
enum class StrayBackslash : std::uint8_t { dropped, refused };

/// Splits a line into words by redis-cli's rules. Double quotes allow `\xHH`, `\n`, `\r`, `\t`,
/// `\b`, `\a` and a backslash before a backslash or a quote; single quotes allow only `\'`.
std::variant<std::vector<std::string>, SplitError> split_line(
    std::string_view line, StrayBackslash stray = StrayBackslash::dropped);

/// The cause and the remedy.
std::string_view describe(SplitError error) noexcept;

}  // namespace shmq::common
