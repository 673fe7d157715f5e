// The tokens of idempotent adds and of moves: the intent in a record, and the table made from them.
#pragma once

#include <algorithm>

#include "format/hash.hpp"
#include "format/shared.hpp"

namespace shmq::format {

/// Zero stands for the default window.
using WindowSeconds = Bits<0, 20>;
using WindowTokens = Bits<20, 20>;
using WindowGeneration = Bits<40, 18>;

enum class RowKind : std::uint8_t { blank = 0, token = 1, producer = 2, origin = 3 };
/// A row's expiry: the row is free from this wall-clock millisecond, or once the window's
/// generation is another. An origin's row is never free.
using ExpiryMs = Bits<0, 44>;
using ExpiryGeneration = Bits<44, 18>;
using RowKindBits = Bits<62, 2>;

/// The table is a series of levels, each four times the last. A large level is preallocated a
/// quarter at a time, so that the table never grows by much. Each level or quarter is a part, and a
/// key lies within a few rows of its place in one of the parts.
inline constexpr std::uint32_t token_levels = 8;
inline constexpr std::uint32_t token_probes = 8;
constexpr std::uint32_t level_rows(std::uint32_t level) noexcept { return 256U << (2 * level); }
constexpr std::uint32_t level_parts(std::uint32_t level) noexcept { return level < 4 ? 1 : 4; }
constexpr std::uint32_t part_rows(std::uint32_t level) noexcept {
  return level_rows(level) / level_parts(level);
}
using RowInLevel = Bits<0, 22>;
using RowLevel = Bits<22, 3>;

using TallyCount = Bits<0, 39>;      // How many tokens the producer had used, with this one. Wraps.
using TallyProducer = Bits<39, 25>;  // In a token's row: the producer's row.

/// Each field is a value, and 1 + the position of the record that wrote it. Any peer, by CAS.
struct TokenRow {
  SharedPair key_low;
  SharedPair key_high;
  SharedPair expiry;
  SharedPair tally;
  SharedPair first;  // A token's ID, or an origin's last token.
  SharedPair second;
};
SHMQ_ASSERT_LAYOUT(TokenRow, 96, (expiry, 32), (tally, 48), (first, 64));

/// What a record's commit does to the token table. The record's writer sets it before the commit.
struct TokenIntent {
  Digest source{};  // The producer or the origin.
  Digest token{};
  std::uint64_t expiry = 0;  // Of the source's row.
  std::uint64_t count = 0;
  std::uint32_t source_row = 0;
  std::uint32_t token_row = 0;  // Unused by a move.
  std::uint32_t entries = 0;    // In the batch.
  std::uint32_t reserved = 0;
};
SHMQ_ASSERT_LAYOUT(TokenIntent, 64, (token, 16), (expiry, 32), (count, 40), (source_row, 48),
                   (entries, 56));

/// In a word of TokenDirectory::levels: all of the level is allocated.
inline constexpr std::uint64_t level_is_allocated = 1;
/// The fields of TokenDirectory::growth, for the level that is allocated in part.
using GrowthParts = Bits<0, 2>;
using GrowthLevel = Bits<2, 62>;

/// From TokenDirectory's `growth` and the level's word in `levels`.
constexpr std::uint32_t allocated_parts(std::uint32_t level, std::uint64_t growth,
                                        std::uint64_t word) noexcept {
  if ((word & level_is_allocated) != 0) return level_parts(level);
  if (word == 0 || GrowthLevel::get(growth) != level) return 0;
  return std::min(GrowthParts::get32(growth), level_parts(level) - 1);
}

struct alignas(64) TokenDirectory {
  Shared<std::uint64_t> window;        // Any peer, by CAS.
  Shared<std::uint64_t> applied;       // Intents below this position are applied. Any peer raises.
  Shared<std::uint64_t> last_segment;  // No intent lies above this sequence. Writers raise it.
  Shared<std::uint64_t> added;         // Adds with a new token, for show. Any peer adds.
  Shared<std::uint64_t> repeated;      // Adds with a known token, for show. Any peer adds.
  Shared<std::uint64_t> growth;        // A level, and its allocated parts. Any peer raises it.
  alignas(64) Shared<std::uint64_t> levels[token_levels];  // Offset | level_is_allocated. By CAS.
};
SHMQ_ASSERT_LAYOUT(TokenDirectory, 128, (applied, 8), (last_segment, 16), (added, 24),
                   (repeated, 32), (growth, 40), (levels, 64));

}  // namespace shmq::format
