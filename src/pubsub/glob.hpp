// Redis's patterns, for channels and keys: bytewise and case-sensitive, with `*`, `?`, `[a-z]`,
// `[^a]` and backslash. Every pattern is valid.
#pragma once

#include <string>
#include <string_view>

namespace shmq::pubsub {

/// Takes time in proportion to the product of the two sizes at worst, and no memory. As in Redis,
/// only the empty pattern matches the empty text; KEYS and SCAN make an exception of a bare "*".
bool glob_matches(std::string_view pattern, std::string_view text) noexcept;

/// The bytes with which every match begins.
std::string glob_prefix(std::string_view pattern);

}  // namespace shmq::pubsub
