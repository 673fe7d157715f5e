#include "gateway/request_parser.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/split_line.hpp"

namespace shmq::gateway {
namespace {

constexpr std::string_view line_end = "\r\n";

/// A line such as `*3` or `$5`.
struct Header {
  enum class State : std::uint8_t { incomplete, valid, invalid };

  State state;
  std::int64_t number = 0;
  std::size_t length = 0;
};

// `text` begins with the line's mark. As in Redis, a number has one spelling.
[[gnu::noinline]] Header read_any_header(std::string_view text) {
  constexpr std::size_t longest = 21;
  std::size_t end = 1;
  while (end < text.size() && end <= longest && text[end] != '\r') ++end;
  if (end > longest) return {Header::State::invalid};
  if (end + line_end.size() > text.size()) return {Header::State::incomplete};
  std::int64_t number = 0;
  const auto [stop, error] = std::from_chars(&text[1], &text[end], number);
  if (error != std::errc{} || stop != &text[end] || text[end + 1] != '\n' ||
      (end > 2 && text[text[1] == '-' ? 2 : 1] == '0')) {
    return {Header::State::invalid};
  }
  return {Header::State::valid, number, end + line_end.size()};
}

// Nearly all are whole, and have a few plain digits.
[[gnu::always_inline]] inline Header read_header(std::string_view text) {
  constexpr std::size_t few_digits = 9;
  const std::size_t last = std::min(text.size() - 1, few_digits + 1);
  std::int64_t number = 0;
  std::size_t end = 1;
  for (; end < last && text[end] >= '0' && text[end] <= '9'; ++end) {
    number = 10 * number + (text[end] - '0');
  }
  if (end > 1 && end + 1 < text.size() && text[1] != '0' && text[end] == '\r' &&
      text[end + 1] == '\n') {
    return {Header::State::valid, number, end + line_end.size()};
  }
  return read_any_header(text);
}

bool begins_with(std::string_view line, std::string_view start) {
  return line.size() >= start.size() && ::strncasecmp(line.data(), start.data(), start.size()) == 0;
}

// A web page can make a browser send lines of its choosing to a local port, after these.
bool is_http(std::string_view line) {
  constexpr auto methods = std::to_array<std::string_view>(
      {"GET ", "HEAD ", "PUT ", "DELETE ", "CONNECT ", "OPTIONS ", "TRACE ", "PATCH ", "PRI "});
  if (begins_with(line, "POST ") || begins_with(line, "Host:")) return true;
  return line.find(" HTTP/") != std::string_view::npos &&
         std::ranges::any_of(methods, [&](auto method) { return line.starts_with(method); });
}

std::string past_limit(std::string_view what, std::size_t limit, std::string_view unit) {
  return std::string(what) + "; a request may have " + std::to_string(limit) + std::string(unit);
}

}  // namespace

RequestParser::Outcome RequestParser::parse(std::string_view input, std::size_t max_bytes) {
  if (parsed_ == 0) {
    constexpr std::size_t kept_words = 1024;
    if (words_.size() > kept_words) *this = {};
    words_.clear();
    extents_.clear();
    inline_words_.clear();
  }
  if (input.empty()) return Outcome::incomplete;
  return input.front() == '*' ? parse_array(input, max_bytes) : parse_inline(input, max_bytes);
}

RequestParser::Outcome RequestParser::parse_array(std::string_view input, std::size_t max_bytes) {
  if (parsed_ == 0) {
    const Header count = read_header(input);
    if (count.state == Header::State::incomplete) return Outcome::incomplete;
    if (count.state == Header::State::invalid) return refuse("invalid multibulk length");
    if (count.number <= 0) return finish(count.length);
    expected_ = static_cast<std::size_t>(count.number);
    if (expected_ > max_words) {
      return refuse(past_limit("invalid multibulk length", max_words, " words"));
    }
    parsed_ = count.length;
  }
  while (extents_.size() < expected_) {
    const std::string_view rest = input.substr(parsed_);
    if (rest.empty()) return Outcome::incomplete;
    if (rest.front() != '$') {
      const char found = rest.front() == '\r' || rest.front() == '\n' ? ' ' : rest.front();
      return refuse(std::string("expected '$', got '") + found + "'");
    }
    const Header bulk = read_header(rest);
    if (bulk.state == Header::State::incomplete) return Outcome::incomplete;
    if (bulk.state == Header::State::invalid || bulk.number < 0) {
      return refuse("invalid bulk length");
    }
    const Extent word{parsed_ + bulk.length, static_cast<std::size_t>(bulk.number)};
    const std::size_t end = word.offset + word.size + line_end.size();
    if (end > max_bytes) return refuse(past_limit("invalid bulk length", max_bytes, " bytes"));
    if (end > input.size()) return Outcome::incomplete;
    if (input[end - 2] != '\r' || input[end - 1] != '\n') {
      return refuse("a bulk string is longer than its length says");
    }
    extents_.push_back(word);
    parsed_ = end;
  }
  for (const Extent word : extents_) words_.emplace_back(input.data() + word.offset, word.size);
  return finish(parsed_);
}

RequestParser::Outcome RequestParser::parse_inline(std::string_view input, std::size_t max_bytes) {
  const std::size_t limit = std::min(max_bytes, max_inline_bytes);
  const std::size_t end = input.substr(0, limit).find('\n', parsed_);
  if (end == std::string_view::npos) {
    parsed_ = input.size();
    return input.size() < limit ? Outcome::incomplete : refuse("too big inline request");
  }
  const std::string_view line = input.substr(0, end);
  if (is_http(line)) return Outcome::http;
  auto split = common::split_line(line);
  if (const auto* error = std::get_if<common::SplitError>(&split)) {
    return refuse(std::string(*error == common::SplitError::carriage_return
                                  ? common::describe(*error)
                                  : "unbalanced quotes in request"));
  }
  inline_words_ = std::get<std::vector<std::string>>(std::move(split));
  words_.assign(inline_words_.begin(), inline_words_.end());
  return finish(end + 1);
}

RequestParser::Outcome RequestParser::finish(std::size_t length) noexcept {
  length_ = length;
  parsed_ = 0;
  return Outcome::request;
}

RequestParser::Outcome RequestParser::refuse(std::string complaint) {
  complaint_ = "ERR Protocol error: " + std::move(complaint);
  return Outcome::malformed;
}

}  // namespace shmq::gateway
