// Findings about a whole store: each of its files, and what surrounds them.
#pragma once

#include "observe/observed_store.hpp"

namespace shmq::observe {

/// The findings are ordered by file, with those about the whole store first.
std::vector<Finding> check_store_files(ObservedStore& observed);

}  // namespace shmq::observe
