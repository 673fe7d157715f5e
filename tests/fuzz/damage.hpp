// Copies of sparse files, and the damage that a fuzzer's input does to them.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstring>
#include <map>
#include <vector>

#include "fuzz/target.hpp"

namespace shmq::fuzz {

/// One change to a file, as it lies in an input. All values are valid.
struct Patch {
  enum class Change : std::uint8_t { set, add, flip, copy, fill_page, truncate };
  enum class Aim : std::uint8_t {
    used_word,   // `where` counts bytes over the words that are not zero,
    used_line,   // over the cache lines that are not,
    used_page,   // over the pages that are not,
    whole_file,  // or is the offset itself.
  };

  std::uint8_t file = 0;    // The target says which file this means.
  std::uint8_t change = 0;  // A Change.
  std::uint8_t aim = 0;     // An Aim.
  std::uint8_t width = 0;   // The logarithm of 1, 2, 4 or 8 bytes.
  std::uint32_t where = 0;
  std::uint64_t value = 0;
};
static_assert(sizeof(Patch) == 16);

inline std::vector<Patch> patches_in(std::string_view bytes) {
  std::vector<Patch> patches;
  for (; bytes.size() >= sizeof(Patch); bytes.remove_prefix(sizeof(Patch))) {
    std::memcpy(&patches.emplace_back(), bytes.data(), sizeof(Patch));
  }
  return patches;
}

/// Two random bytes, and up to six Patches.
template <class ChooseFile>
std::string random_damage(std::mt19937_64& random, const ChooseFile& choose_file) {
  const auto byte = [&] { return static_cast<std::uint8_t>(random()); };
  std::string input = {static_cast<char>(byte()), static_cast<char>(byte())};
  for (std::uint64_t left = random() % 50 == 0 ? 0 : 1 + random() % 6; left > 0; --left) {
    // Most damage is slight: a file that cannot be opened tests little.
    Patch patch{.file = static_cast<std::uint8_t>(choose_file()),
                .change = static_cast<std::uint8_t>(random() % (random() % 10 == 0 ? 6 : 4)),
                .aim = static_cast<std::uint8_t>(random() % (random() % 10 == 0 ? 4 : 2)),
                .width = byte(),
                .where = static_cast<std::uint32_t>(random())};
    const std::array<std::uint64_t, 5> values = {0, random() % 17 - 8, random(),
                                                 std::uint64_t{1} << (random() % 64), UINT64_MAX};
    patch.value = values[random() % values.size()];
    input.append(reinterpret_cast<const char*>(&patch), sizeof patch);
  }
  return input;
}

/// A file's length, and its pages that are not all zero.
class Image {
 public:
  explicit Image(const std::filesystem::path& path)
      : name_(path.filename()), size_(std::filesystem::file_size(path)) {
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    for (off_t at = 0; (at = ::lseek(file, at, SEEK_DATA)) >= 0; at += off_t{page_bytes}) {
      Page page{};
      require(::pread(file, page.data(), page_bytes, at) > 0, "a prepared file can be read");
      if (page != Page{}) pages_[static_cast<std::uint64_t>(at)] = page;
    }
    ::close(file);
    for (const auto& [start, page] : pages_) {
      for (std::uint64_t at = 0; at < page_bytes; at += 8) {
        if (load(start + at, 8) != 0) note_used(start + at);
      }
    }
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  /// A patch has nothing to aim at in a file that is all zeroes.
  [[nodiscard]] bool is_blank() const { return used_[0].empty(); }

  /// With $SHMQ_TRACE set, says what it does.
  void apply(const Patch& patch) {
    using Change = Patch::Change;
    const unsigned width = 1U << (patch.width % 4);
    const std::uint64_t at = locate(patch.aim, patch.where) / width * width;
    const std::uint64_t before = load(at, width);
    const auto change = static_cast<Change>(patch.change % 6);
    if (change == Change::truncate) {
      size_ = std::min(size_, at);
    } else if (change == Change::fill_page) {
      pages_[at / page_bytes * page_bytes].fill(static_cast<std::uint8_t>(patch.value));
    } else {
      std::uint64_t after = patch.value;
      if (change == Change::add) after += before;
      if (change == Change::flip) after = before ^ (std::uint64_t{1} << (after % (8 * width)));
      if (change == Change::copy) after = load(locate(patch.aim, after) / width * width, width);
      std::memcpy(&pages_[at / page_bytes * page_bytes][at % page_bytes], &after, width);
    }
    if (std::getenv("SHMQ_TRACE") == nullptr) return;
    std::fprintf(stderr, "%s: change %d, %u bytes at %#" PRIx64 ": %#" PRIx64 " to %#" PRIx64 "\n",
                 name_.c_str(), static_cast<int>(change), width, at, before, load(at, width));
  }

  void write_into(const std::filesystem::path& folder) const {
    const int file = ::open((folder / name_).c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (const auto& [at, page] : pages_) {
      require(::pwrite(file, page.data(), page_bytes, static_cast<off_t>(at)) > 0,
              "a copy can be written");
    }
    require(::ftruncate(file, static_cast<off_t>(size_)) == 0, "a copy can be sized");
    ::close(file);
  }

 private:
  static constexpr std::size_t page_bytes = 4096;
  static constexpr std::array<std::uint64_t, 3> units = {8, 64, page_bytes};  // By Patch::Aim.
  using Page = std::array<std::uint8_t, page_bytes>;

  void note_used(std::uint64_t at) {
    for (std::size_t aim = 0; aim < units.size(); ++aim) {
      const std::uint64_t start = at / units[aim] * units[aim];
      if (used_[aim].empty() || used_[aim].back() != start) used_[aim].push_back(start);
    }
  }

  [[nodiscard]] std::uint64_t locate(std::size_t aim, std::uint64_t where) const {
    aim %= units.size() + 1;
    if (aim == units.size()) return where % (size_ + 1);
    return used_[aim][where / units[aim] % used_[aim].size()] + where % units[aim];
  }

  [[nodiscard]] std::uint64_t load(std::uint64_t at, unsigned width) const {
    std::uint64_t value = 0;
    const auto page = pages_.find(at / page_bytes * page_bytes);
    if (page != pages_.end()) std::memcpy(&value, &page->second[at % page_bytes], width);
    return value;
  }

  std::string name_;
  std::uint64_t size_;
  std::map<std::uint64_t, Page> pages_;
  std::array<std::vector<std::uint64_t>, units.size()> used_;
};

}  // namespace shmq::fuzz
