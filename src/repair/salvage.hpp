// Saving what can be read of a damaged file, by adding it to a new store with the ordinary calls.
#pragma once

#include <shmq/store.hpp>

#include "observe/observed_store.hpp"

namespace shmq::repair {

/// Makes a file of this name in `workshop`, unless nothing is left to put in one. Nobody else may
/// be using either store.
void salvage(const observe::ObservedStore& observed, const std::string& file_name,
             const Store& workshop);

}  // namespace shmq::repair
