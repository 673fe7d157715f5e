#include "format/companions.hpp"

#include <charconv>

#include "format/file_names.hpp"

namespace shmq::format {
namespace {

constexpr std::string_view companion_stem = "shmq.";
constexpr std::size_t tag_digits = 15;

}  // namespace

std::string Companions::prefix() const {
  const std::string digits = hexadecimal(tag());
  return std::string(companion_stem).append(digits, digits.size() - tag_digits);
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
