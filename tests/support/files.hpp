// Looks at a store's files from outside, and changes them, for what the API does not show or do.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "support/trials.hpp"

namespace shmq::test {

/// The names in a directory, ordered.
inline std::vector<std::string> files_in(const std::filesystem::path& directory) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

/// The paths of a store's tables of strings.
inline std::vector<std::filesystem::path> tables_in(const std::filesystem::path& store) {
  std::vector<std::filesystem::path> tables;
  for (const std::string& name : files_in(store)) {
    if (name.starts_with("strings-") && !name.ends_with(".damaged")) tables.push_back(store / name);
  }
  return tables;
}

/// For a store whose strings have never been compacted.
inline std::filesystem::path only_table_in(const std::filesystem::path& store) {
  require(tables_in(store).size() == 1, store, " has not exactly one table of strings");
  return tables_in(store).front();
}

template <class Word>
Word read_word(const std::filesystem::path& file, std::uint64_t offset) {
  Word word{};
  std::ifstream in(file, std::ios::binary);
  in.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&word), sizeof word);
  require(in.good(), "cannot read ", file, " at ", offset);
  return word;
}

template <class Word>
void write_word(const std::filesystem::path& file, std::uint64_t offset, const Word& word) {
  std::ofstream out(file, std::ios::in | std::ios::binary);
  out.seekp(static_cast<std::streamoff>(offset));
  out.write(reinterpret_cast<const char*>(&word), sizeof word).flush();
  require(out.good(), "cannot write ", file, " at ", offset);
}

/// Where a file first has these bytes, or `npos`.
inline std::size_t find_in_file(const std::filesystem::path& file, std::string_view bytes) {
  std::ifstream in(file, std::ios::binary);
  require(in.good(), "cannot read ", file);
  return std::string(std::istreambuf_iterator<char>(in), {}).find(bytes);
}

/// Flips a bit in the middle of these bytes, where the file first has them.
inline void damage_in_file(const std::filesystem::path& file, std::string_view bytes) {
  const std::size_t start = find_in_file(file, bytes);
  require(start != std::string::npos, file, " lacks the bytes to damage");
  const std::size_t middle = bytes.size() / 2;
  write_word(file, start + middle, static_cast<char>(bytes[middle] ^ 1));
}

}  // namespace shmq::test
