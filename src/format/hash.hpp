// The hashes that are stored in files. Changing one changes the format.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace shmq::format {

struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  friend bool operator==(const Digest&, const Digest&) = default;
};
static_assert(sizeof(Digest) == 16);

/// XXH3, 64 bits.
std::uint64_t hash(std::span<const std::byte> bytes, std::uint64_t seed = 0) noexcept;
inline std::uint64_t hash(std::string_view text, std::uint64_t seed = 0) noexcept {
  return hash(std::as_bytes(std::span(text)), seed);
}
/// XXH3, 128 bits.
Digest digest(std::string_view text, std::uint64_t seed = 0) noexcept;

}  // namespace shmq::format
