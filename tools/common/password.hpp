// A password, which never comes from the command line. No error repeats it, or the file's name.
#pragma once

#include <optional>
#include <string>

namespace shmq::common {

/// From the file if there is one, and else from the environment. Empty if there is none.
std::string read_password(const std::optional<std::string>& file, const char* variable_name);

}  // namespace shmq::common
