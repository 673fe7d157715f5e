// Which companions a stream has: see format/companions.hpp. destroy.hpp says how they end with it.
#pragma once

#include <string>
#include <vector>

#include "format/companions.hpp"
#include "log/log.hpp"

namespace shmq::catalog {

inline format::Companions companions_of(const Log& stream) noexcept {
  return {stream.header().companions.load(seq_cst)};  // SYNC(companions)
}

/// Records, durably, that a companion of this kind is about to be made.
format::Companions announce_companion(Log& stream, std::size_t kind);

/// The names of all that it may have. It works on a deleted stream too.
std::vector<std::string> companion_names(Log& stream);

}  // namespace shmq::catalog
