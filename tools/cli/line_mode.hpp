#pragma once

#include "commands/session.hpp"
#include "console/options.hpp"

namespace shmq::cli {

/// Runs each line of standard input as a command, and prints one reply for each, errors too, to
/// standard output. Fails at the end if a command failed, unless a person was typing them.
console::ExitStatus run_lines(commands::Session& session, console::Format format);

}  // namespace shmq::cli
