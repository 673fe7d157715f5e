#include "common/split_line.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

namespace shmq::common {
namespace {

constexpr std::string_view spaces = " \t\r\n";

bool at_word_end(std::string_view rest) {
  return rest.empty() || spaces.find(rest.front()) != std::string_view::npos;
}

char take(std::string_view& rest) {
  const char byte = rest.front();
  rest.remove_prefix(1);
  return byte;
}

// `rest` follows a backslash between double quotes, and is not empty. The result is empty, with
// nothing taken, if no escape starts there.
std::optional<char> take_escape(std::string_view& rest) {
  if (rest.front() == 'x' && rest.size() >= 3) {
    unsigned char byte = 0;
    const char* const end = rest.data() + 3;
    if (std::from_chars(rest.data() + 1, end, byte, 16).ptr == end) {
      rest.remove_prefix(3);
      return static_cast<char>(byte);
    }
  }
  const std::size_t known = std::string_view("nrtba\\\"'").find(rest.front());
  if (known == std::string_view::npos) return std::nullopt;
  rest.remove_prefix(1);
  return std::string_view("\n\r\t\b\a\\\"'")[known];
}

// `rest` follows the opening quote. The closing one ends the word.
std::optional<SplitError> take_quoted(std::string_view& rest, char quote, StrayBackslash stray,
                                      std::string& word) {
  while (!rest.empty()) {
    char byte = take(rest);
    if (byte == quote) {
      if (at_word_end(rest)) return std::nullopt;
      return SplitError::text_after_quote;
    }
    if (byte == '\\' && !rest.empty() && (quote == '"' || rest.front() == '\'')) {
      const std::optional<char> escaped = take_escape(rest);
      if (!escaped && stray == StrayBackslash::refused) return SplitError::unknown_escape;
      byte = escaped ? *escaped : take(rest);
    }
    word += byte;
  }
  return SplitError::unbalanced_quotes;
}

std::optional<SplitError> take_word(std::string_view& rest, StrayBackslash stray,
                                    std::string& word) {
  while (!at_word_end(rest)) {
    const char byte = take(rest);
    if (byte == '"' || byte == '\'') return take_quoted(rest, byte, stray, word);
    word += byte;
  }
  return std::nullopt;
}

}  // namespace

std::variant<std::vector<std::string>, SplitError> split_line(std::string_view line,
                                                              StrayBackslash stray) {
  std::vector<std::string> words;
  while (true) {
    const std::size_t start = line.find_first_not_of(spaces);
    if (start == std::string_view::npos) return words;
    if (!words.empty() && line.substr(0, start).find('\r') != std::string_view::npos) {
      return SplitError::carriage_return;
    }
    line.remove_prefix(start);
    if (const std::optional<SplitError> error = take_word(line, stray, words.emplace_back()))
      return *error;
  }
}

std::string_view describe(SplitError error) noexcept {
  switch (error) {
    case SplitError::unbalanced_quotes:
      return "unbalanced quotes; close the quote, or write it inside the other kind";
    case SplitError::text_after_quote:
      return "text follows a closing quote; add a space, or escape the quote with a backslash";
    case SplitError::carriage_return:
      return "a carriage return stands between two words; end lines with LF or CRLF";
    case SplitError::unknown_escape:
      return "a backslash between double quotes starts no escape; double it, or use single quotes";
  }
  return {};
}

}  // namespace shmq::common
