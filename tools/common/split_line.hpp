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
};

/// Splits a line into words by redis-cli's rules. Double quotes allow `\xHH`, `\n`, `\r`, `\t`,
/// `\b`, `\a` and a backslash before any other byte; single quotes allow only `\'`.
std::variant<std::vector<std::string>, SplitError> split_line(std::string_view line);

/// The cause and the remedy.
std::string_view describe(SplitError error) noexcept;

}  // namespace shmq::common
