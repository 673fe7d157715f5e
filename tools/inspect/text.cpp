#include "inspect/text.hpp"

#include <langinfo.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdio>
#include <cwchar>
#include <numeric>

#include <boost/locale/utf.hpp>

namespace shmq::inspect {
namespace {

namespace utf = boost::locale::utf;

constexpr std::size_t gap = 2;

// Takes one character off the front. Invalid UTF-8 gives one byte, and utf::illegal.
utf::code_point take_character(std::string_view& rest) {
  const auto* at = rest.begin();
  const utf::code_point code = utf::utf_traits<char>::decode(at, rest.end());
  const bool is_valid = utf::is_valid_codepoint(code);
  rest.remove_prefix(is_valid ? static_cast<std::size_t>(at - rest.begin()) : 1);
  return is_valid ? code : utf::illegal;
}

// Leaves out the C1 controls, and what is invisible, breaks a line or turns the text round.
bool is_visible(utf::code_point code) {
  constexpr std::array<std::pair<utf::code_point, utf::code_point>, 8> hidden{
      {{0, 0xa0},
       {0xad, 0xad},
       {0x61c, 0x61c},
       {0x2000, 0x200f},
       {0x2028, 0x202f},
       {0x205f, 0x206f},
       {0xfeff, 0xfeff},
       {0xe0000, utf::illegal}}};
  return std::ranges::none_of(
      hidden, [code](auto range) { return code >= range.first && code <= range.second; });
}

std::size_t columns_of(utf::code_point code) {
  const int columns = code < 0x80 ? 1 : ::wcwidth(static_cast<wchar_t>(code));
  return columns < 0 ? 1 : static_cast<std::size_t>(columns);
}

std::string with_decimals(double number, int decimals) {
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, number);
  const std::string_view digits = text.data();
  return std::string(digits.substr(0, digits.size() - (digits.ends_with(".0") ? 2 : 0)));
}

}  // namespace

bool is_unicode_locale() {
  static const bool unicode = std::setlocale(LC_CTYPE, "") != nullptr &&
                              std::string_view(::nl_langinfo(CODESET)) == "UTF-8";
  return unicode;
}

std::string escaped(std::string_view bytes, bool unicode) {
  std::string text;
  while (!bytes.empty()) {
    const std::string_view before = bytes;
    const utf::code_point code = take_character(bytes);
    const std::string_view character = before.substr(0, before.size() - bytes.size());
    if (code == '\\') text += '\\';
    if ((code >= ' ' && code <= '~') || (unicode && is_visible(code))) {
      text += character;
    } else {
      text += printable(character);
    }
  }
  return text;
}

std::string in_quotes(std::string_view bytes) {
  std::string text(1, '"');
  for (const char byte : escaped(bytes, is_unicode_locale())) {
    if (byte == '"') text += '\\';
    text += byte;
  }
  return text += '"';
}

std::string shown(std::string_view bytes) {
  std::string text = escaped(bytes, is_unicode_locale());
  if (text.empty() || text.find_first_of(" \"'\\=") != std::string::npos) return in_quotes(bytes);
  return text;
}

void append_field(std::string& line, std::string_view name, std::string_view value) {
  line.append(" ").append(shown(name)).append("=").append(shown(value));
}

std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) width += columns_of(take_character(text));
  return width;
}

std::string fitted(std::string_view text, std::size_t width) {
  std::size_t used = width_of(text);
  if (used <= width) return std::string(text).append(width - used, ' ');
  if (width == 0) return "";
  used = 0;
  std::string_view kept = text;
  for (std::string_view rest = text; !rest.empty(); kept = rest) {
    const std::size_t columns = columns_of(take_character(rest));
    if (used + columns >= width) break;
    used += columns;
  }
  return std::string(text.substr(0, text.size() - kept.size())).append(width - used, '~');
}

std::vector<std::string> wrapped(std::string_view text, std::size_t width) {
  std::vector<std::string> lines(1);
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    if (!lines.back().empty() && width_of(lines.back()) + 1 + width_of(word) > width)
      lines.emplace_back();
    if (!lines.back().empty()) lines.back() += ' ';
    lines.back() += word;
  }
  return lines;
}

std::string size_text(std::uint64_t bytes) {
  constexpr std::array units{" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  auto number = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; number >= 1024; ++unit) number /= 1024;
  return with_decimals(number, number < 100 ? 1 : 0) + units.at(unit);
}

std::string short_count(double count) {
  constexpr std::array units{"", "k", "M", "G", "T", "P", "E"};
  std::size_t unit = 0;
  for (; count >= (unit == 0 ? 9999.5 : 999.5) && unit + 1 < units.size(); ++unit) count /= 1000;
  return with_decimals(count, count < (unit == 0 ? 10 : 100) ? 1 : 0) + units.at(unit);
}

std::string age_text(std::chrono::milliseconds age) {
  const std::int64_t ms = std::max<std::int64_t>(age.count(), 0);
  const std::int64_t seconds = ms / 1000;
  const auto two = [](std::int64_t large, char large_unit, std::int64_t small, char small_unit) {
    return std::to_string(large) + large_unit + (small < 10 ? "0" : "") + std::to_string(small) +
           small_unit;
  };
  if (seconds == 0) return std::to_string(ms) + "ms";
  if (seconds < 60) return std::to_string(seconds) + 's';
  if (seconds < 3600) return two(seconds / 60, 'm', seconds % 60, 's');
  if (seconds < 86'400) return two(seconds / 3600, 'h', seconds / 60 % 60, 'm');
  return two(seconds / 86'400, 'd', seconds / 3600 % 24, 'h');
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    is_right_.push_back(heading.starts_with('>'));
    if (is_right_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

// One very long name must not push every row apart.
std::vector<std::size_t> Table::widths() const {
  constexpr std::size_t widest = 48;
  std::vector<std::size_t> widths(is_right_.size());
  for (const auto& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(widest, width_of(row[column])));
    }
  }
  return widths;
}

std::string Table::line(const std::vector<std::string>& row,
                        const std::vector<std::size_t>& widths) const {
  std::string text;
  for (std::size_t column = 0; column < std::min(row.size(), widths.size()); ++column) {
    const std::size_t padding = widths[column] - std::min(widths[column], width_of(row[column]));
    text.append(is_right_[column] ? padding : 0, ' ').append(row[column]);
    text.append((is_right_[column] ? 0 : padding) + gap, ' ');
  }
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

std::string Table::text() const {
  const std::vector<std::size_t> all = widths();
  std::string text;
  for (const auto& row : rows_) text.append(line(row, all)) += '\n';
  return text;
}

std::vector<std::string> Table::lines(std::size_t width) const {
  constexpr std::size_t narrowest_name = 12;
  std::vector<std::size_t> kept = widths();
  const auto others = [&] {
    return std::accumulate(kept.begin() + 1, kept.end(), gap * (kept.size() - 1));
  };
  while (kept.size() > 1 && others() + narrowest_name > width) kept.pop_back();
  kept[0] = width - others();
  std::vector<std::string> lines;
  lines.reserve(rows_.size());
  for (std::vector<std::string> row : rows_) {
    row[0] = fitted(row[0], kept[0]);
    lines.push_back(line(row, kept));
  }
  return lines;
}

}  // namespace shmq::inspect
