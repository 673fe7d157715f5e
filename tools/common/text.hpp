// Numbers and users' bytes, to and from text.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shmq::common {

/// With escapes for the bytes outside printable ASCII.
std::string printable(std::string_view bytes);
void append_printable(std::string& out, char byte);

/// "1 entry", "2 entries".
std::string counted(std::uint64_t count, std::string_view one, std::string_view many);

/// Whether the text starts with the byte order mark of either, in either byte order.
bool starts_as_utf16_or_32(std::string_view text) noexcept;
/// Removes UTF-8's from the start of the text.
void drop_byte_order_mark(std::string& text);

/// Changes only ASCII letters.
std::string lower_case(std::string_view text);

/// Empty unless all of the text is one number that fits.
template <class Number>
std::optional<Number> parse_whole(std::string_view text, int base = 10) {
  Number number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

}  // namespace shmq::common
