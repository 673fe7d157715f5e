// Copying what can be read of a damaged file into a new one.
#pragma once

#include "snapshot/builder.hpp"

namespace shmq::snapshot {

/// Makes a file of this name in `staging`, unless nothing is left to put in one. No other process
/// may be using the store.
void salvage(const observe::ObservedStore& store, const std::string& file_name,
             const StagingDirectory& staging);

}  // namespace shmq::snapshot
