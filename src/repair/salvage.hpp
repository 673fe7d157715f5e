// Saving what can be read of a damaged file, by adding it to a new store with the ordinary calls.
#pragma once

#include <shmq/store.hpp>

#include "observe/site.hpp"

namespace shmq::repair {

/// Makes a file of this name in `workshop`, unless nothing is left to put in one. Nobody else may
/// be using either store.
void salvage(const observe::Site& site, const std::string& file_name, const Store& workshop);

}  // namespace shmq::repair
