// What randomised tests share: the seed, how much to run, and a check that ends a trial.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace shmq::test {

inline bool is_soak() {
  const char* const value = std::getenv("SHMQ_SOAK");
  return value != nullptr && std::string_view(value) == "1";
}

/// SHMQ_SEED, or else a fresh one. Printed either way.
inline std::uint64_t choose_seed() {
  const char* const value = std::getenv("SHMQ_SEED");
  const std::uint64_t seed = value != nullptr ? std::stoull(value) : std::random_device()();
  std::cout << "SHMQ_SEED=" << seed << std::endl;
  return seed;
}

/// Throws the words, strung together, unless `condition` holds. Unlike a GoogleTest assertion it
/// ends a trial from any depth.
template <class... Words>
void require(bool condition, const Words&... words) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << words);
  throw std::runtime_error(message.str());
}

}  // namespace shmq::test
