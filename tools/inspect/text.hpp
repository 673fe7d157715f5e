// Bytes, numbers and tables, for people to read.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/text.hpp"

namespace shmq::inspect {

using common::counted;
using common::printable;

/// Whether the user's locale is UTF-8. The first call adopts its character set.
bool is_unicode_locale();

/// With `\xHH` or the like for controls, for invalid UTF-8 and, unless `unicode`, for all but
/// ASCII. Backslashes are doubled, so different bytes never look the same.
std::string escaped(std::string_view bytes, bool unicode);
/// Escaped for this locale, and in quotes.
std::string in_quotes(std::string_view bytes);
/// As in_quotes(), but without the quotes if the text is one plain word.
std::string shown(std::string_view bytes);
/// Appends ` name=value`, each of them as shown().
void append_field(std::string& line, std::string_view name, std::string_view value);

/// The terminal columns that escaped text takes.
std::size_t width_of(std::string_view text);
/// Cut or padded to that many.
std::string fitted(std::string_view text, std::size_t width);
/// Broken at spaces.
std::vector<std::string> wrapped(std::string_view text, std::size_t width);

/// "64 MiB", "1.5 KiB".
std::string size_text(std::uint64_t bytes);
/// "950", "12.3k", "4.5M": six columns at most.
std::string short_count(double count);
/// "250ms", "12s", "3h05m".
std::string age_text(std::chrono::milliseconds age);

class Table {
 public:
  /// A heading that begins with `>` has its column aligned right.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  [[nodiscard]] std::string text() const;
  /// The headings first. The first column gives way, and then the last ones, to fit `width`.
  [[nodiscard]] std::vector<std::string> lines(std::size_t width) const;

 private:
  [[nodiscard]] std::vector<std::size_t> widths() const;
  [[nodiscard]] std::string line(const std::vector<std::string>& row,
                                 const std::vector<std::size_t>& widths) const;

  std::vector<bool> is_right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace shmq::inspect
