// Keeps one pass through a large log from leaving all its pages counted as this process's.
#pragma once

#include <algorithm>

#include "log/log.hpp"
#include "os/mapping.hpp"

namespace shmq::snapshot {

class Footprint {
 public:
  /// Counts an entry. True each time enough have been passed to drop their pages.
  [[nodiscard]] bool is_large_after(std::size_t body_bytes) noexcept {
    bytes_ += body_bytes + overhead;
    if (bytes_ < most_bytes) return false;
    bytes_ = 0;
    return true;
  }

  /// Counts an entry, and drops the log's pages from this process once enough have been passed.
  void pass(Log& log, std::size_t body_bytes) {
    if (!is_large_after(body_bytes)) return;
    const std::uint64_t size = log.header().file_size.load(seq_cst);  // SYNC(file size)
    for (unsigned zone = 0; zone < format::zone_count; ++zone) {
      const auto start = std::max<std::uint64_t>(format::zone_start(zone), sizeof log.front());
      const std::uint64_t end = std::min(format::zone_end(zone), size);
      if (start < end) os::depopulate({log.at(start, end - start), end - start});
    }
  }

 private:
  static constexpr std::size_t overhead = 64;
  static constexpr std::size_t most_bytes = std::size_t{32} << 20;

  std::size_t bytes_ = 0;
};

}  // namespace shmq::snapshot
