#include "format/companions.hpp"

#include <charconv>

namespace shmq::format {
namespace {

constexpr std::string_view companion_stem = "shmq.";
constexpr std::size_t tag_digits = 15;

}  // namespace

std::string Companions::prefix() const {
  std::string name(companion_stem);
  for (std::size_t digit = tag_digits; digit-- > 0;)
    name += "0123456789abcdef"[tag() >> 4 * digit & 15];
  return name;
}

std::optional<Companions> Companions::named_in(std::string_view name) noexcept {
  if (!name.starts_with(companion_stem) || name.find(':') != companion_stem.size() + tag_digits)
    return std::nullopt;
  const std::string_view digits = name.substr(companion_stem.size(), tag_digits);
  std::uint64_t tag = 0;
  const char* const end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, tag, 16).ptr != end) return std::nullopt;
  return Companions{TagBits::put(tag)};
}

}  // namespace shmq::format
