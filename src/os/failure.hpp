// Throwing shmq::Error. Kept out of line so that hot paths carry no string building.
#pragma once

#include <string>
#include <string_view>

#include <shmq/error.hpp>

namespace shmq::os {

[[noreturn]] void fail(Errc code, const std::string& message);

/// Reports a failed system call as "cannot <action> <path>: <cause and remedy>".
[[noreturn]] void fail_system(int error, std::string_view action, std::string_view path);

/// Users' bytes in double quotes, safe to show on a terminal.
std::string quote(std::string_view bytes);

}  // namespace shmq::os
