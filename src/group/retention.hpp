#pragma once

#include "log/log.hpp"

namespace shmq::group {

/// Answers the recycler's questions from a stream's groups.
const log::Retention& group_retention() noexcept;

}  // namespace shmq::group
