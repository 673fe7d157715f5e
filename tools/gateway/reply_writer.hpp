// Replies as bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "commands/arguments.hpp"
#include "commands/reply.hpp"
#include "gateway/byte_queue.hpp"

namespace shmq::gateway {

enum class Protocol : std::uint8_t { resp2 = 2, resp3 = 3 };

/// Throws shmq::Error if an entry that the reply views has been damaged.
void write_reply(ByteQueue& out, Protocol protocol, const commands::Reply& reply);
/// Writes a pub/sub message or confirmation, which RESP3 marks as a push.
void write_push(ByteQueue& out, Protocol protocol, const commands::Reply& reply);
void write_push(ByteQueue& out, Protocol protocol, commands::Words message);
/// Begins an array, whose items follow.
void write_array_header(ByteQueue& out, std::size_t items);

}  // namespace shmq::gateway
