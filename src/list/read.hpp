// Reading a list by index, as it was at one moment.
#pragma once

#include <cstdint>
#include <functional>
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

/// Sets `entries` to that slice, which the pin then covers.
void read_range(log::Pin& pin, Trail& trail, std::int64_t first, std::int64_t last,
                std::vector<Entry>& entries);

/// Visits them all, from the left. It pins the whole list meanwhile.
void for_each_element(Log& log, const std::function<void(std::string_view)>& visit);

}  // namespace shmq::list
