// Reading a command's arguments as Redis does, with Redis's error texts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/id.hpp>

namespace shmq::commands {

using Words = std::span<const std::string_view>;

/// Thrown to answer a command with an error.
class Refusal : public std::exception {
 public:
  /// Joins `parts`, the first of which begins with Redis's code.
  explicit Refusal(std::initializer_list<std::string_view> parts);

  /// Unlike what(), this goes on past a zero byte in a quoted name.
  [[nodiscard]] const std::string& text() const noexcept { return *text_; }
  [[nodiscard]] const char* what() const noexcept override { return text_->c_str(); }

 private:
  std::shared_ptr<const std::string> text_;  // Copies without throwing.
};

[[noreturn]] void refuse_syntax();
[[noreturn]] void refuse_arity(std::string_view command);
/// For wrong words after a subcommand, which is given as the caller spelt it.
[[noreturn]] void refuse_subcommand(std::string_view command, std::string_view subcommand);
/// For what Redis has and shmq lacks.
[[noreturn]] void refuse_unsupported(std::string_view what);

/// Whether `word` is `keyword` in any letter case.
inline bool is_keyword(std::string_view word, std::string_view keyword) noexcept {
  const auto upper = [](char byte) { return byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte; };
  return std::ranges::equal(word, keyword, {}, upper, upper);
}

/// The arguments that a command has yet to read.
class Arguments {
 public:
  explicit Arguments(Words words) noexcept : rest_(words) {}

  [[nodiscard]] bool empty() const noexcept { return rest_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return rest_.size(); }
  [[nodiscard]] Words rest() const noexcept { return rest_; }

  /// The next argument. Running out is a syntax error.
  [[nodiscard]] std::string_view peek() const {
    if (rest_.empty()) refuse_syntax();
    return rest_.front();
  }
  std::string_view take() {
    const std::string_view word = taken_ = peek();
    rest_ = rest_.subspan(1);
    return word;
  }
  /// The word taken last, as the caller spelt it.
  [[nodiscard]] std::string_view taken() const noexcept { return taken_; }
  /// Takes the next argument if it is `keyword` and at least `values` more follow it.
  bool take_keyword(std::string_view keyword, std::size_t values = 0) {
    if (size() <= values || !is_keyword(peek(), keyword)) return false;
    take();
    return true;
  }
  /// Takes a number from 1 to `most`, and then that many arguments.
  Words take_counted(std::string_view bad_number, std::string_view too_few,
                     std::int64_t most = INT64_MAX);
  /// Refuses the command if the next argument is one of these options of Redis's.
  void reject_unsupported(std::initializer_list<std::string_view> options) const;

 private:
  Words rest_;
  std::string_view taken_;
};

/// A decimal number with no plus sign and no leading zero.
std::int64_t parse_integer(
    std::string_view text,
    std::string_view complaint = "ERR value is not an integer or out of range");
/// As parse_integer(), but a negative number counts as zero.
std::uint64_t parse_count(std::string_view text);
/// Empty unless all of the text is one number, which may be infinite.
std::optional<long double> parse_float(std::string_view text);

/// `<ms>-<seq>`, or a bare `<ms>` with `missing_seq`.
Id parse_id(std::string_view text, std::uint64_t missing_seq = 0);
std::vector<Id> parse_ids(Words words);
/// As parse_id(), and also `-` and `+`.
Id parse_bound(std::string_view text, std::uint64_t missing_seq = 0);
/// The first and the last ID that a range includes; a leading `(` excludes the one written.
Id parse_range_start(std::string_view text);
Id parse_range_end(std::string_view text);

}  // namespace shmq::commands
