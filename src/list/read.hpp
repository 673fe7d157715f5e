// Reading a list by index, as it was at one moment.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "list/scan.hpp"

namespace shmq::list {

/// A run of elements, and how many lie to its left and to its right.
struct Slice {
  std::uint64_t before = 0;
  std::uint64_t count = 0;
  std::uint64_t after = 0;
};

/// What Redis's two indexes select of a list of this length.
Slice slice(std::uint64_t length, std::int64_t first, std::int64_t last) noexcept;

/// The elements nearest to one end, gathered while others go on removing. It has all that are still
/// in the list, as far as it reaches, and some that have been taken since; their states tell which.
/// Bringing it up to date looks at new entries alone, which is quick enough to fit between the
/// commits of busy poppers. The pin covers all that it has found.
class Candidates {
 public:
  /// Gathers up to `reach` elements. With `bytes`, only elements that have that value.
  Candidates(log::Pin& pin, Side from, std::uint64_t reach,
             std::optional<std::string_view> bytes = std::nullopt);

  /// Adds the entries up to a position that the tail has reached, taken or not. False if some were
  /// gone already, with their segment.
  bool extend_to(Position limit);

  /// Whether the candidates reach the list's other end.
  [[nodiscard]] bool is_whole() const noexcept { return is_whole_; }

  std::deque<Element> found;  // Nearest first.

 private:
  log::Pin& pin_;
  Side from_;
  std::optional<std::string_view> bytes_;
  Position seen_;
  bool is_whole_ = false;
};

/// Sets `entries` to the elements from index `first` to `last`, which the pin then covers.
void read_range(log::Pin& pin, ScanCache& cache, std::int64_t first, std::int64_t last,
                std::vector<Entry>& entries);

}  // namespace shmq::list
