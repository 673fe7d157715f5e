// Help with commands' names: `shmq help`, and suggestions for those that are mistyped.
#pragma once

#include <string>
#include <string_view>

namespace shmq::cli {

/// All the commands, for the end of `shmq --help`.
std::string help_footer();

/// The usage of one of Redis's commands. Empty if there is none of that name.
std::string redis_help(std::string_view name);
/// Whether `name --help` can only be a request for help, and not a command with that argument.
bool needs_more_than_one_argument(std::string_view name);

/// "Did you mean ...?", as a line. Empty if this is a Redis command, or like none of any kind.
std::string suggestion_for(std::string_view name);

}  // namespace shmq::cli
