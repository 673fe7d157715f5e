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

  std::uint8_t file = 0;    // 0 of 8: the store's; else the stream's.
  std::uint8_t change = 0;  // A Change.
  std::uint8_t aim = 0;     // An Aim.
  std::uint8_t width = 0;   // The logarithm of 1, 2, 4 or 8 bytes.
  std::uint32_t where = 0;
  std::uint64_t value = 0;

  [[nodiscard]] bool hits_store_file() const { return file % 8 == 0; }
};
static_assert(sizeof(Patch) == 16);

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
