// What a fuzz target supplies to libFuzzer and to replay.cpp, and what targets have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace shmq::fuzz {

/// An input that is likely to get past the first checks.
std::string random_input(std::mt19937_64& random);

inline void require(bool holds, std::string_view promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %.*s\n", static_cast<int>(promise.size()), promise.data());
  std::abort();
}

/// This process's folder under $TMPDIR. A crash leaves it, so runners give a $TMPDIR of their own.
inline const std::filesystem::path& scratch() {
  static const struct Folder {
    Folder() {
      std::string name = std::filesystem::temp_directory_path() / "shmq-fuzz-XXXXXX";
      require(::mkdtemp(name.data()) != nullptr, "$TMPDIR is writable");
      path = name;
    }
    ~Folder() { std::filesystem::remove_all(path); }

    std::filesystem::path path;
  } folder;
  return folder.path;
}

}  // namespace shmq::fuzz
