#pragma once

#include "log/log.hpp"

namespace shmq::group {

/// Answers the recycler's questions from a stream's groups.
const log::Holders& groups_as_holders() noexcept;

}  // namespace shmq::group
