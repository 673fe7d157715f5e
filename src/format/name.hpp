// Names in shared words, which can be read while their entry is being reused.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "format/group.hpp"

namespace shmq::format {

inline constexpr std::size_t name_word_bytes = sizeof(std::uint64_t);

inline std::uint64_t name_word_at(std::string_view name, std::size_t offset) noexcept {
  std::uint64_t word = 0;
  std::memcpy(&word, name.data() + offset, std::min(name_word_bytes, name.size() - offset));
  return word;
}

/// The caller has checked that `words` has room for the name.
inline void store_name(std::span<Shared<std::uint64_t>> words, std::string_view name) noexcept {
  for (std::size_t offset = 0; offset < name.size(); offset += name_word_bytes) {
    words[offset / name_word_bytes].store(name_word_at(name, offset), release);
  }
}

/// A size beyond `words` is cut to fit.
inline std::string load_name(std::span<const Shared<std::uint64_t>> words, std::uint64_t size) {
  std::string name(std::min(size, words.size_bytes()), '\0');
  for (std::size_t offset = 0; offset < name.size(); offset += name_word_bytes) {
    const std::uint64_t word = words[offset / name_word_bytes].load(acquire);
    std::memcpy(name.data() + offset, &word, std::min(name_word_bytes, name.size() - offset));
  }
  return name;
}

/// SYNC(name): a reader that sees any word of a newer name also sees that the entry has changed.
inline void write_name(SharedName& shared, std::string_view name) noexcept {
  shared.size.store(name.size(), release);
  store_name(shared.words, name);
}

inline std::string read_name(const SharedName& shared) {
  return load_name(shared.words, shared.size.load(acquire));
}

inline bool has_name(const SharedName& shared, std::string_view name) noexcept {
  if (name.size() > sizeof shared.words || shared.size.load(acquire) != name.size()) return false;
  for (std::size_t offset = 0; offset < name.size(); offset += name_word_bytes) {
    if (shared.words[offset / name_word_bytes].load(acquire) != name_word_at(name, offset))
      return false;
  }
  return true;
}

}  // namespace shmq::format
