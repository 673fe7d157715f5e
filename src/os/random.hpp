#pragma once

#include <cstdint>

namespace shmq::os {

/// Needs neither a descriptor nor /dev.
std::uint64_t random_word();

}  // namespace shmq::os
