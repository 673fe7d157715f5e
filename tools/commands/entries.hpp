// Copying entries out of a stream into replies.
#pragma once

#include <cstddef>
#include <cstdint>

#include <shmq/shmq.hpp>

#include "commands/reply.hpp"

namespace shmq::commands {

/// The most entries to ask of the library at once, since a batch pins the memory that it views.
inline constexpr std::size_t page_entries = 1024;

enum class Order : std::uint8_t { oldest_first, newest_first };

/// Appends `[id, [field, value, ...]]` for each entry, or `[id, null]` for one that was trimmed.
void append_entries(Array& entries, const Batch& batch);

/// The entries of a range. It leaves out those added meanwhile, so writers cannot keep it going.
Array range_entries(const Stream& stream, Range range, Order order);

}  // namespace shmq::commands
