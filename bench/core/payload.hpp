// Payloads in which every word depends on a tag, so that a stale or torn one cannot pass.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>

namespace bench {

using Word = std::uint64_t;
using Words = std::span<const Word>;

inline constexpr std::size_t small_bytes = 64;
inline constexpr std::size_t small_words = small_bytes / sizeof(Word);

/// Views received bytes, which must be aligned to 8.
inline Words as_words(const void* data, std::size_t bytes) {
  return {static_cast<const Word*>(data), bytes / sizeof(Word)};
}

inline std::span<Word> as_writable_words(void* data, std::size_t bytes) {
  return {static_cast<Word*>(data), bytes / sizeof(Word)};
}

/// The words of a payload, which is a whole number of cache lines. The first word is the tag. It
/// works in independent vectors, so that filling and checking add little to any transport's time.
class Weave {
 public:
  using Pair = Word __attribute__((vector_size(2 * sizeof(Word))));

  explicit Weave(Word tag) {
    for (Word index = 0; index < line_.size(); ++index) {
      line_[index] = Pair{2 * index, 2 * index + 1} * step + tag;
    }
  }

  /// Calls `use` with the position and the value of each pair among `words` words.
  template <class Use>
  void each_pair(std::size_t words, const Use& use) {
    for (std::size_t at = 0; at < words; at += small_words) {
      for (std::size_t index = 0; index < line_.size(); ++index) {
        use(at + 2 * index, line_[index]);
        line_[index] += small_words * step;
      }
    }
  }

 private:
  static constexpr Word step = 0x9e3779b97f4a7c15;

  std::array<Pair, small_words / 2> line_{};
};

inline void fill(std::span<Word> payload, Word tag) {
  Weave(tag).each_pair(payload.size(), [payload](std::size_t at, Weave::Pair pair) {
    std::memcpy(&payload[at], &pair, sizeof pair);
  });
}

inline void check(Words payload, std::size_t words, Word tag) {
  if (payload.size() != words) throw std::runtime_error("a payload has the wrong size");
  Weave::Pair wrong_bits{};
  Weave(tag).each_pair(words, [&](std::size_t at, Weave::Pair expected) {
    Weave::Pair found;
    std::memcpy(&found, &payload[at], sizeof found);
    wrong_bits |= found ^ expected;
  });
  if ((wrong_bits[0] | wrong_bits[1]) != 0) {
    throw std::runtime_error("a payload was lost, repeated or damaged");
  }
}

}  // namespace bench
