#include "console/quantities.hpp"

#include <charconv>
#include <cstdlib>
#include <ctime>
#include <map>
#include <optional>
#include <stdexcept>

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "common/text.hpp"

namespace shmq::console {
namespace {

std::optional<double> seconds_in(std::string text) {
  // CLI11 would take a unit alone for one of it, and a sign or `inf` too.
  if (text.find_first_of(".0123456789") != 0) return std::nullopt;
  std::map<std::string, double> units{
      {"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}};
  for (const auto& [word, unit] : std::map<std::string, std::string>{{"msec", "ms"},
                                                                     {"millisecond", "ms"},
                                                                     {"sec", "s"},
                                                                     {"second", "s"},
                                                                     {"min", "m"},
                                                                     {"minute", "m"},
                                                                     {"hr", "h"},
                                                                     {"hour", "h"},
                                                                     {"day", "d"}}) {
    units.insert({{word, units.at(unit)}, {word + 's', units.at(unit)}});
  }
  using Convert = CLI::AsNumberWithUnit;
  try {
    Convert(units, Convert::Options(Convert::CASE_INSENSITIVE | Convert::UNIT_REQUIRED))(text);
  } catch (const CLI::ValidationError&) {
    return std::nullopt;
  }
  return std::strtod(text.c_str(), nullptr);
}

}  // namespace

Duration parse_duration(const std::string& text) {
  if (text == "0") return Duration::zero();
  const std::optional<double> seconds = seconds_in(text);
  if (!seconds) {
    throw std::invalid_argument(
        "expected one number and its unit, such as 250ms, 1.5s, 5m, 2h or 1d");
  }
  const std::chrono::duration<double> time(*seconds);
  if (time > std::chrono::years(100)) throw std::invalid_argument("expected at most 100 years");
  return std::chrono::round<Duration>(time);
}

// Not CLI11's AsNumberWithUnit, which rounds to six digits.
std::uint64_t parse_size(const std::string& text) {
  std::map<std::string, double> units{{"", 1}, {"b", 1}, {"byte", 1}, {"bytes", 1}};
  double scale = 1;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    scale *= 1024;
    for (const char* const ending : {"", "i", "b", "ib"}) units[letter + ending] = scale;
  }
  const std::string size = common::lower_case(boost::algorithm::trim_copy(text));
  const char* const end = size.data() + size.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(size.data(), end, number, std::chars_format::fixed);
  const auto unit = units.find(boost::algorithm::trim_copy(std::string(stop, end)));
  if (error == std::errc{} && unit != units.end() && number >= 0 &&
      number * unit->second < 0x1p63) {
    return static_cast<std::uint64_t>(number * unit->second);
  }
  throw std::invalid_argument("expected one number and its unit, such as 512KiB, 64MiB or 1.5g");
}

std::uint64_t parse_number(const std::string& text, std::uint64_t least, std::uint64_t most) {
  const auto number = common::parse_whole<std::uint64_t>(text);
  if (!number || *number < least || *number > most) {
    throw std::invalid_argument("expected a whole number from " + std::to_string(least) + " to " +
                                std::to_string(most));
  }
  return *number;
}

std::optional<std::int64_t> parse_date(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%d", &parts);
  if (rest == nullptr || text.find('-') != 4) return std::nullopt;
  using namespace std::chrono;
  if (!(year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday).ok()) return std::nullopt;
  if (*rest == 'T' || *rest == ' ') rest = ::strptime(rest + 1, "%H:%M", &parts);
  if (rest != nullptr && *rest == ':') rest = ::strptime(rest, ":%S", &parts);
  if (rest == nullptr) return std::nullopt;
  std::int64_t ms = 0;
  if (*rest == '.' || *rest == ',') {
    for (int scale = 100; *++rest >= '0' && *rest <= '9'; scale /= 10) ms += (*rest - '0') * scale;
  }
  parts.tm_isdst = -1;
  if (*rest == '\0') return std::mktime(&parts) * 1000 + ms;
  rest = ::strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const long zone = parts.tm_gmtoff;
  return (::timegm(&parts) - zone) * 1000 + ms;
}

}  // namespace shmq::console
