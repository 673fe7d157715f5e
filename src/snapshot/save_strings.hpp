// Copying the strings as they were at one moment. Their file is only ever appended to, so that
// moment is the end of its records. The file's index has moved on, so the saver makes its own.
#pragma once

#include <functional>

#include "keys/strings.hpp"

namespace shmq::snapshot {

/// Visits once each string that the records below `end` leave, expired or not, in no order.
void for_each_string(const keys::Table& table, std::uint64_t end,
                     const std::function<void(const keys::Record&)>& visit);

}  // namespace shmq::snapshot
