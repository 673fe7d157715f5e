#include "format/hash.hpp"

#define XXH_INLINE_ALL  // So that users have no library to link.
#include <xxhash.h>

namespace shmq::format {

std::uint64_t hash(std::span<const std::byte> bytes, std::uint64_t seed) noexcept {
  return XXH3_64bits_withSeed(bytes.empty() ? "" : static_cast<const void*>(bytes.data()),
                              bytes.size(), seed);
}

Digest digest(std::string_view text, std::uint64_t seed) noexcept {
  const XXH128_hash_t wide =
      XXH3_128bits_withSeed(text.empty() ? "" : text.data(), text.size(), seed);
  return {wide.low64, wide.high64};
}

}  // namespace shmq::format
