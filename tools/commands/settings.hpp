// What CONFIG shares with a front end that has settings of its own.
#pragma once

#include <string_view>

namespace shmq::commands {

/// Whether a pattern of CONFIG GET asks for the setting.
bool matches_setting(std::string_view pattern, std::string_view setting);
[[noreturn]] void refuse_setting(std::string_view name, std::string_view why);

}  // namespace shmq::commands
