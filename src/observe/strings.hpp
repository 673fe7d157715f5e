// The strings file, read by copying. Its records are the truth, so they are all replayed.
#pragma once

#include <map>

#include "format/strings_file.hpp"
#include "observe/observed_store.hpp"

namespace shmq::observe {

struct StringRecord {
  format::KeyRecordKind kind{};
  std::string name;
  std::uint32_t value_size = 0;
  std::uint64_t deadline = 0;
};

struct StringsImage {
  std::map<std::uint64_t, StringRecord> live;  // By offset. Expired ones too.
  std::string fault;                           // The first that was found.
  std::uint64_t lost_bytes = 0;
};

/// Depth::verify also checks checksums and the index, and goes on past damage to the records.
enum class Depth : std::uint8_t { quick, verify };

/// Throws Overtaken if the file has been replaced.
StringsImage read_strings(const ObservedStore& observed, const os::File& file, Depth depth);

/// The strings that have not expired, or else one view that says what is wrong with the file.
std::vector<KeyView> describe_strings(const ObservedStore& observed);

}  // namespace shmq::observe
