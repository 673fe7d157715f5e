#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "os/failure.hpp"

namespace shmq::os {

/// Needs neither a descriptor nor /dev.
inline std::uint64_t random_word() {
  std::uint64_t word = 0;
  if (::getentropy(&word, sizeof word) != 0) fail_system(errno, "call", "getrandom");
  return word;
}

}  // namespace shmq::os
