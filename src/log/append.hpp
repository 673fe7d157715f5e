// Appending entries to a stream, or elements to a list. Nothing here waits for room.
//
// An append that fits the tail pins it, reserves a range, writes the records there, and commits
// them with one CAS: see tail.hpp. Any other uses an UncommittedAppend, which can open a segment.
#pragma once

#include <optional>
#include <span>

#include "format/fields.hpp"
#include "log/settings.hpp"
#include "log/uncommitted_append.hpp"
#include "os/failure.hpp"

namespace shmq::log {

// An item to append is a Message, or the bytes of a list's element.
inline const Message& as_message(const Message& message) noexcept { return message; }
inline Message as_message(std::string_view element) noexcept { return Message::raw(element); }

[[noreturn]] void fail_size(const Log& log, std::uint64_t size, std::size_t count);

/// What the items take in a segment. Throws if there are none, or they are too large for the log.
template <class Items>
[[gnu::always_inline]] inline ReservedRange size_of(const Log& log, Items items) {
  std::uint64_t size = entry_overhead * (items.size() - 1);
  std::uint32_t bytes = 0;
  for (const auto& item : items) {
    const Message& message = as_message(item);
    if (!message.is_raw() && message.fields().empty()) [[unlikely]] {
      os::fail(Errc::invalid_argument, "an entry needs at least one field, or a raw payload");
    }
    const std::uint64_t body = format::encoded_size(message);
    size += body;
    bytes += format::record_bytes(static_cast<std::uint32_t>(body));
  }
  if (items.empty() || size > entry_limit(log)) [[unlikely]]
    fail_size(log, size, items.size());
  return {static_cast<std::uint32_t>(items.size()), bytes};
}

/// Each record gets `flags` beside its own. The first leaves `token_bytes` free before its body.
template <class Items>
[[gnu::always_inline]] inline void write_records(const Segment& segment, const ReservedRange& range,
                                                 Items items, std::uint32_t flags,
                                                 std::uint32_t token_bytes = 0) noexcept {
  std::uint32_t offset = range.offset;
  for (std::uint32_t ordinal = 0; ordinal < items.size(); ++ordinal) {
    const Message& message = as_message(items[ordinal]);
    const auto size = static_cast<std::uint32_t>(format::encoded_size(message)) + token_bytes;
    const std::uint32_t own = (message.is_raw() ? format::record_is_raw : 0) |
                              (token_bytes != 0 ? format::record_has_token : 0);
    format::encode(message,
                   begin_record(segment, range, offset, ordinal, size | own | flags) + token_bytes);
    offset += format::record_bytes(size);
    token_bytes = 0;
  }
}

/// The common case, in which the items fit the tail. Otherwise it returns Status::segment_ended,
/// having changed nothing. `before_commit` gets the tail's sequence. `id` is set as Outcome::id is.
template <class Items, class BeforeCommit>
[[gnu::always_inline]] inline Status append_in_tail(Log& log, Items items, std::uint32_t flags,
                                                    Id& id, const AddOptions& options,
                                                    std::uint64_t now_ms,
                                                    BeforeCommit before_commit) {
  ReservedRange range = size_of(log, items);
  Pin pin(log);
  const Segment tail = pin_tail_to_add(pin);
  log.check_not_deleted();  // SYNC(generation): after the pin.
  if (!reserve_range(tail, range)) [[unlikely]]
    return Status::segment_ended;
  write_records(tail, range, items, flags);
  before_commit(tail.ref().sequence);
  const Status status = commit_range(tail, range, id, options, now_ms);
  if (status != Status::ok) [[unlikely]]
    give_back(tail, range, 0);
  tail.prefetch_for_writing(range.offset + range.bytes, range.bytes);
  return status;
}

/// Writes the items as uncommitted records, in the tail or a new segment. Empty if the log is full.
template <class Items>
std::optional<UncommittedAppend> write_uncommitted(Log& log, Items items, std::uint32_t flags) {
  const ReservedRange size = size_of(log, items);
  UncommittedAppend uncommitted(log, size.count, size.bytes);
  if (!uncommitted.place()) return std::nullopt;
  write_records(uncommitted.segment(), uncommitted.range(), items, flags);
  return uncommitted;
}

/// Runs an attempt that needs memory. If the file system is full even after consumed history has
/// been freed, a log whose policy is drop_oldest drops its oldest segment and tries again.
template <class Attempt>
auto with_space(Log& log, Attempt attempt) {
  for (;;) {
    try {
      return attempt();
    } catch (const Error& error) {
      if (error.code() == Errc::no_space) {
        Pin pin(log);
        if (drop_oldest_for_space(find_tail(pin))) continue;
      }
      if (error.code() == Errc::no_space || error.code() == Errc::pinned ||
          error.code() == Errc::limit_reached) {
        log.count_refusal();
      }
      throw;
    }
  }
}

/// Fails if the caller has chosen an ID that is too small. Such an add must not first make room by
/// dropping entries.
Outcome check_chosen_id(Log& log, std::uint32_t count, const AddOptions& options);

Outcome append_anywhere(Log& log, std::span<const Message> messages, const AddOptions& options,
                        std::uint64_t now_ms);

/// Appends to a stream or an inbox. Of the options, only the ID counts here.
template <class Messages>
[[gnu::always_inline]] inline Outcome append(Log& log, Messages messages, const AddOptions& options,
                                             std::uint64_t now_ms) {
  Id id;
  const Status status = append_in_tail(log, messages, 0, id, options, now_ms, [](Sequence) {});
  if (status == Status::segment_ended) [[unlikely]]
    return append_anywhere(log, messages, options, now_ms);
  return {{id.ms, id.seq}, status};
}

/// Throws the Error for a failed outcome.
[[noreturn]] void fail_add(Log& log, const Outcome& outcome);

}  // namespace shmq::log
