// Adding entries as callers ask for it: size limits, waiting for room, and trimming afterwards.
#pragma once

#include <optional>
#include <span>

#include <shmq/entry.hpp>

#include "log/draft.hpp"
#include "log/tokens.hpp"

namespace shmq::log {

Outcome append(Log& log, const Message& message, const AddOptions& options);
Outcome append(Log& log, std::span<const Message> messages, const AddOptions& options);

/// Adds the message unless the move has been made already or is no longer wanted; the ID is then
/// 0-0. Unless it fails, the caller goes on to finish the move at its origin.
Outcome append_once(Log& log, const Message& message, const AddOptions& options, Move& move);

/// A placed draft of one raw record, or nothing if the stream is full.
std::optional<Draft> reserve(Log& log, std::size_t size, const AddOptions& options);

/// Commits a draft from reserve(). The caller lets go of it, and then makes it durable.
Outcome commit(Draft& draft, const AddOptions& options);
void make_add_durable(Log& log, const AddOptions& options);

/// Throws the Error for a failed outcome.
[[noreturn]] void fail_add(Log& log, const Outcome& outcome);

}  // namespace shmq::log
