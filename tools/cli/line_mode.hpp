#pragma once

#include "commands/session.hpp"
#include "console/options.hpp"

namespace shmq::cli {

/// Runs each line of standard input as a command, and prints one reply for each, errors too, to
/// standard output. Fails at the end if a command failed, unless a person was typing them.
console::ExitStatus run_lines(commands::Session& session, console::Format format);

/// Prints the reply to a command on standard output. If that fails it throws, but first puts back
/// the elements that the command has popped.
void print_reply(commands::Session& session, commands::Words words, commands::Reply reply,
                 console::Format format);

}  // namespace shmq::cli
