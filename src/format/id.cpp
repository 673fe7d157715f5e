#include <shmq/id.hpp>

#include <charconv>
#include <ostream>

namespace shmq {
namespace {

std::optional<std::uint64_t> parse_number(std::string_view text) noexcept {
  std::uint64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

}  // namespace

std::optional<Id> Id::parse(std::string_view text, std::uint64_t missing_seq) noexcept {
  const std::size_t dash = text.find('-');
  const auto first = parse_number(text.substr(0, dash));
  const auto second =
      dash == std::string_view::npos ? missing_seq : parse_number(text.substr(dash + 1));
  if (!first || !second) return std::nullopt;
  return Id{*first, *second};
}

std::string to_string(Id id) { return std::to_string(id.ms) + '-' + std::to_string(id.seq); }

std::ostream& operator<<(std::ostream& out, Id id) { return out << to_string(id); }

}  // namespace shmq
