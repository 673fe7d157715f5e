// Copying entries out of a stream into replies.
#pragma once

#include <cstddef>
#include <cstdint>

#include <shmq/shmq.hpp>

#include "commands/reply.hpp"
#include "commands/reply_budget.hpp"

namespace shmq::commands {

/// The most entries to ask of the library at once, since a batch pins the memory that it views.
inline constexpr std::size_t page_entries = 1024;

enum class Order : std::uint8_t { oldest_first, newest_first };

/// `[id, [field, value, ...]]`, or `[id, null]` for an entry that was trimmed or deleted.
Array entry_reply(const Entry& entry);
/// `[[field, value], ...]`, for JSON. Not an object, since names may repeat.
Array field_pairs(const Entry& entry);
/// Copies all that the reply views, so that it holds no shared memory.
void copy_out_views(Reply& reply);
/// Throws Refusal once the budget is spent.
void append_entries(Array& entries, const Batch& batch, ReplyBudget& budget);
void spend_on(const Entry& entry, ReplyBudget& budget);

/// A count that has stopped rising shows as the one at which Redis's stop.
inline Integer deliveries_reply(std::uint32_t deliveries) {
  return deliveries == Entry::max_deliveries ? INT64_MAX : deliveries;
}

/// The entries of a range. It leaves out those added after its first page, so writers cannot keep
/// it going.
Entries range_entries(const Stream& stream, Range range, Order order, ReplyBudget& budget);

}  // namespace shmq::commands
