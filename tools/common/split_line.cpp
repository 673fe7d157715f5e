#include "common/split_line.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

namespace shmq::common {
namespace {

constexpr std::string_view spaces = " \t\r\n\v\f";

bool at_word_end(std::string_view rest) {
  return rest.empty() || spaces.find(rest.front()) != std::string_view::npos;
}

char take(std::string_view& rest) {
  const char byte = rest.front();
  rest.remove_prefix(1);
  return byte;
}

// `rest` follows a backslash between double quotes, and is not empty.
char take_escape(std::string_view& rest) {
  const char letter = take(rest);
  if (letter == 'x' && rest.size() >= 2) {
    unsigned char byte = 0;
    const char* const end = rest.data() + 2;
    if (std::from_chars(rest.data(), end, byte, 16).ptr == end) {
      rest.remove_prefix(2);
      return static_cast<char>(byte);
    }
  }
  const std::size_t control = std::string_view("nrtba").find(letter);
  return control == std::string_view::npos ? letter : std::string_view("\n\r\t\b\a")[control];
}

// `rest` follows the opening quote. The closing one ends the word.
std::optional<SplitError> take_quoted(std::string_view& rest, char quote, std::string& word) {
  while (!rest.empty()) {
    char byte = take(rest);
    if (byte == quote) {
      if (at_word_end(rest)) return std::nullopt;
      return SplitError::text_after_quote;
    }
    if (byte == '\\' && !rest.empty() && (quote == '"' || rest.front() == '\'')) {
      byte = take_escape(rest);
    }
    word += byte;
  }
  return SplitError::unbalanced_quotes;
}

std::optional<SplitError> take_word(std::string_view& rest, std::string& word) {
  while (!at_word_end(rest)) {
    const char byte = take(rest);
    if (byte == '"' || byte == '\'') return take_quoted(rest, byte, word);
    word += byte;
  }
  return std::nullopt;
}

}  // namespace

std::variant<std::vector<std::string>, SplitError> split_line(std::string_view line) {
  std::vector<std::string> words;
  while (true) {
    const std::size_t start = line.find_first_not_of(spaces);
    if (start == std::string_view::npos) return words;
    if (!words.empty() && line.substr(0, start).find('\r') != std::string_view::npos) {
      return SplitError::carriage_return;
    }
    line.remove_prefix(start);
    if (const std::optional<SplitError> error = take_word(line, words.emplace_back()))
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
  }
  return {};
}

}  // namespace shmq::common
