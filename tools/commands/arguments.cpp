#include "commands/arguments.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

namespace shmq::commands {
namespace {

std::string join(std::initializer_list<std::string_view> parts) {
  std::string text;
  for (const std::string_view part : parts) text += part;
  return text;
}

}  // namespace

Refusal::Refusal(std::initializer_list<std::string_view> parts)
    : text_(std::make_shared<const std::string>(join(parts))) {}

void refuse_syntax() { throw Refusal{"ERR syntax error"}; }

void refuse_arity(std::string_view command) {
  throw Refusal{"ERR wrong number of arguments for '", command, "' command"};
}

void refuse_subcommand(std::string_view command, std::string_view subcommand) {
  throw Refusal{"ERR unknown subcommand or wrong number of arguments for '", subcommand, "'. Try ",
                command, " HELP."};
}

void refuse_unsupported(std::string_view what) {
  throw Refusal{"ERR ", what, " is not supported by shmq"};
}

Words Arguments::take_counted(std::string_view bad_number, std::string_view too_few,
                              std::int64_t most) {
  const std::int64_t number = parse_integer(take(), bad_number);
  if (number < 1 || number > most) throw Refusal{bad_number};
  const auto count = static_cast<std::size_t>(number);
  if (count > size()) throw Refusal{too_few};
  return std::exchange(rest_, rest_.subspan(count)).first(count);
}

void Arguments::reject_unsupported(std::initializer_list<std::string_view> options) const {
  for (const std::string_view option : options) {
    if (!empty() && is_keyword(peek(), option)) refuse_unsupported(join({"option ", option}));
  }
}

std::int64_t parse_integer(std::string_view text, std::string_view complaint) {
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  // Redis takes one spelling of each number, so this one test covers every way to fail.
  if (std::to_string(number) != text) throw Refusal{complaint};
  return number;
}

std::uint64_t parse_count(std::string_view text) {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(parse_integer(text), 0));
}

std::optional<long double> parse_float(std::string_view text) {
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const long double value = std::strtold(terminated.c_str(), &end);
  const bool is_whole = !text.empty() && end == terminated.c_str() + text.size() &&
                        std::isspace(static_cast<unsigned char>(text[0])) == 0;
  const bool is_lost = errno == ERANGE && (std::isinf(value) || value == 0);
  return is_whole && !is_lost && !std::isnan(value) ? std::optional(value) : std::nullopt;
}

Id parse_id(std::string_view text, std::uint64_t missing_seq) {
  const std::optional<Id> id = Id::parse(text, missing_seq);
  if (!id) throw Refusal{"ERR Invalid stream ID specified as stream command argument"};
  return *id;
}

std::vector<Id> parse_ids(Words words) {
  std::vector<Id> ids;
  ids.reserve(words.size());
  for (const std::string_view word : words) ids.push_back(parse_id(word));
  return ids;
}

Id parse_bound(std::string_view text, std::uint64_t missing_seq) {
  if (text == "-") return Id::min();
  if (text == "+") return Id::max();
  return parse_id(text, missing_seq);
}

Id parse_range_start(std::string_view text) {
  if (!text.starts_with('(')) return parse_bound(text);
  const std::optional<Id> first = parse_id(text.substr(1)).next();
  if (!first) throw Refusal{"ERR invalid start ID for the interval"};
  return *first;
}

Id parse_range_end(std::string_view text) {
  if (!text.starts_with('(')) return parse_bound(text, UINT64_MAX);
  const std::optional<Id> last = parse_id(text.substr(1), UINT64_MAX).previous();
  if (!last) throw Refusal{"ERR invalid end ID for the interval"};
  return *last;
}

}  // namespace shmq::commands
