// The strings, read by copying. Their records are the truth, so they are all replayed.
#pragma once

#include <functional>

#include "format/strings_file.hpp"
#include "observe/observed_store.hpp"

namespace shmq::observe {

struct StringsReport {
  std::string fault;  // The first that was found.
  std::uint64_t lost_bytes = 0;
};

/// Depth::verify also checks checksums and the index, and goes on past damage to the records.
enum class Depth : std::uint8_t { quick, verify };

/// Visits the records that count, expired ones too, from the root in `file`. Throws Overtaken if
/// their table has been left meanwhile, perhaps after some visits.
StringsReport read_strings(const ObservedStore& observed, const os::File& file, Depth depth,
                           const std::function<void(const format::KeyContent&)>& visit);

/// The strings that have not expired, or else one view that says what is wrong with their files.
std::vector<KeyView> describe_strings(const ObservedStore& observed);

}  // namespace shmq::observe
