// The name of a group or a consumer, which can be read while its entry is being reused.
#pragma once

#include <algorithm>
#include <cstring>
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

/// SYNC(name): a reader that sees any word of a newer name also sees that the entry has changed.
inline void write_name(SharedName& shared, std::string_view name) noexcept {
  shared.size.store(name.size(), release);
  for (std::size_t offset = 0; offset < name.size(); offset += name_word_bytes) {
    shared.words[offset / name_word_bytes].store(name_word_at(name, offset), release);
  }
}

inline std::string read_name(const SharedName& shared) {
  std::string name(std::min(shared.size.load(acquire), sizeof shared.words), '\0');
  for (std::size_t offset = 0; offset < name.size(); offset += name_word_bytes) {
    const std::uint64_t word = shared.words[offset / name_word_bytes].load(acquire);
    std::memcpy(name.data() + offset, &word, std::min(name_word_bytes, name.size() - offset));
  }
  return name;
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
