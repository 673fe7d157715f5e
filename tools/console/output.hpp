// Showing replies to people and to programs.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "commands/reply.hpp"

namespace shmq::console {

enum class Format : std::uint8_t { text, json };

/// As redis-cli prints on a terminal. Printable ASCII only, in lines that each end in a newline.
std::string format_text(const commands::Reply& reply);
/// One line of ASCII, with its newline.
std::string format_json(const commands::Reply& reply);

/// Each print() writes and flushes, and throws std::system_error if it cannot.
void print(std::FILE* file, std::string_view text);
void print(std::FILE* file, const commands::Reply& reply, Format format);

/// A line on standard error from a subcommand that must go on even if nobody reads it.
void notify(std::string_view subcommand, const std::string& line, Format format);

}  // namespace shmq::console
