#include "pubsub/glob.hpp"

#include <algorithm>

namespace shmq::pubsub {
namespace {

// Consumes a class, whose "[" has gone already. One that is not closed ends with the pattern.
bool take_class(std::string_view& pattern, char byte) noexcept {
  const bool negated = pattern.starts_with('^');
  if (negated) pattern.remove_prefix(1);
  bool found = false;
  while (!pattern.empty() && pattern[0] != ']') {
    if (pattern.size() >= 2 && pattern[0] == '\\') {
      found = found || pattern[1] == byte;
      pattern.remove_prefix(2);
    } else if (pattern.size() >= 3 && pattern[1] == '-') {
      // Signed, as Redis has it on x86-64.
      const auto from = static_cast<signed char>(pattern[0]);
      const auto to = static_cast<signed char>(pattern[2]);
      const auto value = static_cast<signed char>(byte);
      found = found || (std::min(from, to) <= value && value <= std::max(from, to));
      pattern.remove_prefix(3);
    } else {
      found = found || pattern[0] == byte;
      pattern.remove_prefix(1);
    }
  }
  if (!pattern.empty()) pattern.remove_prefix(1);
  return found != negated;
}

char take_literal(std::string_view& pattern) noexcept {
  if (pattern.size() >= 2 && pattern[0] == '\\') pattern.remove_prefix(1);
  const char literal = pattern[0];
  pattern.remove_prefix(1);
  return literal;
}

// Consumes one element that is not a star, and says whether it stands for this byte.
bool take_element(std::string_view& pattern, char byte) noexcept {
  const char first = pattern[0];
  if (first != '?' && first != '[') return take_literal(pattern) == byte;
  pattern.remove_prefix(1);
  return first == '?' || take_class(pattern, byte);
}

}  // namespace

// Every other element stands for exactly one byte, so only the latest star ever has to take more.
bool glob_matches(std::string_view pattern, std::string_view text) noexcept {
  if (text.empty()) return pattern.empty();
  bool starred = false;
  std::string_view pattern_after_star;
  std::string_view text_after_star;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      starred = true;
      pattern_after_star = pattern;
      text_after_star = text;
    } else if (!pattern.empty() && take_element(pattern, text[0])) {
      text.remove_prefix(1);
    } else if (starred) {
      text_after_star.remove_prefix(1);
      pattern = pattern_after_star;
      text = text_after_star;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

std::string glob_prefix(std::string_view pattern) {
  std::string prefix;
  while (!pattern.empty() && pattern[0] != '*' && pattern[0] != '?' && pattern[0] != '[') {
    prefix += take_literal(pattern);
  }
  return prefix;
}

}  // namespace shmq::pubsub
