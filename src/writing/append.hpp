// Appending entries to a stream, or elements to a list. Nothing here waits for room.
//
// An append that fits the tail pins it, reserves a range, writes the records there, and commits
// them with one CAS: see tail.hpp. Any other uses an UncommittedAppend, which can open a segment.
#pragma once

#include <optional>
#include <span>

#include "format/fields.hpp"
#include "log/settings.hpp"
#include "os/failure.hpp"
#include "writing/uncommitted_append.hpp"

namespace shmq::writing {

// An item to append is a Message, or the bytes of a list's element.
inline const Message& as_message(const Message& message) noexcept { return message; }
inline Message as_message(std::string_view element) noexcept { return Message::raw(element); }

[[noreturn]] void fail_size(const Log& log, std::uint64_t size, std::size_t count);

/// What the items take in a segment. Throws if there are none, or they are too large for the log.
template <class Items>
[[gnu::always_inline]] inline ReservedRange size_of(const Log& log, Items items) {
  std::uint64_t size = log::entry_overhead * (items.size() - 1);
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
  if (items.empty() || (size > limits::min_capacity / 2 && size > log::entry_limit(log)))
      [[unlikely]]
    fail_size(log, size, items.size());
  return {static_cast<std::uint32_t>(items.size()), bytes};
}

/// Writes one record, whose body has `size` bytes. The first `token_bytes` of those are left free.
[[gnu::always_inline]] inline void write_message(const Segment& segment, const ReservedRange& range,
                                                 std::uint32_t offset, std::uint32_t ordinal,
                                                 const Message& message, std::uint32_t size,
                                                 std::uint32_t flags,
                                                 std::uint32_t token_bytes = 0) noexcept {
  flags |= (message.is_raw() ? format::record_is_raw : 0) |
           (token_bytes != 0 ? format::record_has_token : 0);
  write_record(
      segment, range, offset, ordinal,
      size | flags, [&](std::byte * body) __attribute__((always_inline)) {
        format::encode(message, body + token_bytes);
      });
}

/// Writes a batch's records after the first, from `offset` on. As a function of its own, with
/// copies of its arguments, it keeps all that the loop needs in registers.
template <class Items>
[[gnu::noinline]] void write_followers(const Segment& in, const ReservedRange& whole,
                                       std::uint32_t offset, Items items,
                                       std::uint32_t flags) noexcept {
  const Segment segment = in;
  const ReservedRange range = whole;
  for (std::uint32_t ordinal = 1; ordinal < range.count; ++ordinal) {
    const Message& message = as_message(items[ordinal]);
    const auto size = static_cast<std::uint32_t>(format::encoded_size(message));
    write_message(segment, range, offset, ordinal, message, size, flags);
    offset += format::record_bytes(size);
    prefetch_after(segment, offset, format::record_bytes(size));
  }
}

/// Each record gets `flags` beside its own. The first leaves `token_bytes` free before its body.
template <class Items>
[[gnu::always_inline]] inline void write_records(const Segment& segment, const ReservedRange& range,
                                                 Items items, std::uint32_t flags,
                                                 std::uint32_t token_bytes = 0) noexcept {
  const Message& first = as_message(items.front());
  const auto size = static_cast<std::uint32_t>(format::encoded_size(first)) + token_bytes;
  write_message(segment, range, range.offset, 0, first, size, flags, token_bytes);
  const std::uint32_t offset = range.offset + format::record_bytes(size);
  prefetch_after(segment, offset, format::record_bytes(size));
  if (items.size() > 1) write_followers(segment, range, offset, items, flags);
}

/// Pins the tail, and makes it the segment that `tail` remembers.
void find_new_tail(Pin& pin, TailState& tail);

/// The common case, in which the tail has room. Otherwise it returns Status::segment_ended, having
/// committed nothing. `before_commit` is given the tail's sequence. The Outcome's ID is
/// `tail.end.id`.
template <Reserve Reserves, class Items, class BeforeCommit>
[[gnu::always_inline]] inline Status append_in_tail(Pin& pin, TailState& tail, Items items,
                                                    std::uint32_t flags, const AddOptions& options,
                                                    std::uint64_t now_ms,
                                                    BeforeCommit before_commit) {
  ReservedRange range = size_of(pin.log(), items);
  if (!tail.try_pin(pin)) [[unlikely]]
    find_new_tail(pin, tail);
  pin.log().check_not_deleted();  // SYNC(generation): after the pin.
  const Segment& segment = tail.segment;
  if (!tail.reserve<Reserves>(range)) [[unlikely]]
    return Status::segment_ended;
  write_records(segment, range, items, flags);
  before_commit(segment.ref().sequence);
  const Status status = commit_range(segment, range, tail.end, options, now_ms);
  if (status != Status::ok) [[unlikely]] {
    tail.unreserve(range);
    return status;
  }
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
        if (log::drop_oldest_for_space(log::find_tail(pin))) continue;
      }
      if (error.code() == Errc::no_space || error.code() == Errc::pinned ||
          error.code() == Errc::limit_reached) {
        log.count_refusal();
      }
      throw;
    }
  }
}

/// Fails if the stream's last ID rules the add out. Such an add must not first make room by
/// dropping entries.
Outcome check_chosen_id(Log& log, std::uint32_t count, const AddOptions& options);

Outcome append_anywhere(Log& log, std::span<const Message> messages, const AddOptions& options,
                        std::uint64_t now_ms);

/// For a writer that has no state of its own. It holds a pin only during the call.
class ThreadWriter : boost::noncopyable {
 public:
  static constexpr Reserve reserves = Reserve::exactly;

  [[gnu::always_inline]] explicit ThreadWriter(Log& log) noexcept
      : ThreadWriter(log, thread_state(log)) {}
  [[gnu::always_inline]] ~ThreadWriter() { hazard_ = pin.last_hazard(); }

  Pin pin;
  TailState& tail;

 private:
  ThreadWriter(Log& log, ThreadState& state) noexcept
      : pin(log, state.hazard), tail(state.tail), hazard_(state.hazard) {}

  Hazard& hazard_;
};

/// Appends to a stream or an inbox. Of the options, only the ID counts here. `Writer` is a
/// ThreadWriter or a Producer's, and is made from `from`.
template <class Writer = ThreadWriter, class From, class Messages>
[[gnu::always_inline]] inline Outcome append(Log& log, From& from, Messages messages,
                                             const AddOptions& options, std::uint64_t now_ms) {
  {
    Writer writer(from);
    const Status status = append_in_tail<Writer::reserves>(writer.pin, writer.tail, messages, 0,
                                                           options, now_ms, [](Sequence) {});
    if (status != Status::segment_ended) [[likely]]
      return {{writer.tail.end.id.ms, writer.tail.end.id.seq}, status};
  }
  const Outcome outcome = append_anywhere(log, messages, options, now_ms);
  return {{outcome.id.ms, outcome.id.seq},
          outcome.status};  // So that both results stay in registers.
}

/// Throws the Error for a failed outcome.
[[noreturn]] void fail_add(Log& log, const Outcome& outcome);

}  // namespace shmq::writing
