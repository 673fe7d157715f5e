#include "format/name.hpp"

#include <algorithm>
#include <cstring>

namespace shmq::format {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

std::uint64_t word_at(std::string_view name, std::size_t offset) noexcept {
  std::uint64_t word = 0;
  std::memcpy(&word, name.data() + offset, std::min(word_bytes, name.size() - offset));
  return word;
}

}  // namespace

void write_name(SharedName& shared, std::string_view name) noexcept {
  shared.size.store(name.size(), release);
  for (std::size_t offset = 0; offset < name.size(); offset += word_bytes) {
    shared.words[offset / word_bytes].store(word_at(name, offset), release);
  }
}

std::string read_name(const SharedName& shared) {
  std::string name(std::min(shared.size.load(acquire), sizeof shared.words), '\0');
  for (std::size_t offset = 0; offset < name.size(); offset += word_bytes) {
    const std::uint64_t word = shared.words[offset / word_bytes].load(acquire);
    std::memcpy(name.data() + offset, &word, std::min(word_bytes, name.size() - offset));
  }
  return name;
}

bool has_name(const SharedName& shared, std::string_view name) noexcept {
  if (name.size() > sizeof shared.words || shared.size.load(acquire) != name.size()) return false;
  for (std::size_t offset = 0; offset < name.size(); offset += word_bytes) {
    if (shared.words[offset / word_bytes].load(acquire) != word_at(name, offset)) return false;
  }
  return true;
}

}  // namespace shmq::format
