// Making calls on a store that may be damaged, and reading what they return.
#pragma once

#include <sys/resource.h>

#include <shmq/shmq.hpp>

#include "fuzz/guard_regions.hpp"
#include "fuzz/target.hpp"

namespace shmq::fuzz {

// A damaged size must not fill the machine's memory.
inline void limit_file_sizes() {
  const rlimit most{256 << 20, 256 << 20};
  require(::setrlimit(RLIMIT_FSIZE, &most) == 0, "file sizes can be limited");
}

// Reads each byte, which is SIGBUS past the file's end.
inline void look_at(std::string_view bytes) {
  if (bytes.empty()) return;
  require(is_in_a_mapped_file(bytes.data(), bytes.size()), "an entry lies in its file");
  static volatile char sink = 0;
  for (std::size_t at = 0; at < bytes.size(); at += 512) sink = bytes[at];
  sink = static_cast<char>(sink ^ bytes.back());
}

inline const Batch& look_at(const Batch& batch) {
  for (const Entry& entry : batch) {
    for (const Field& field : entry) {
      if (!entry.is_raw()) look_at(field.name);
      look_at(field.value);
    }
  }
  return batch;
}

// Any other exception ends the process.
template <class Action>
std::error_code attempt(bool damaged, const Action& action) {
  try {
    action();
    return {};
  } catch (const Error& error) {
    if (std::getenv("SHMQ_TRACE") != nullptr) std::fprintf(stderr, "  %s\n", error.what());
    require(damaged || error.code() == Errc::full, error.what());
    return error.code();
  }
}

}  // namespace shmq::fuzz
