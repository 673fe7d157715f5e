#include "log/append.hpp"

#include <cstring>

#include "format/fields.hpp"
#include "log/settings.hpp"
#include "log/sync.hpp"
#include "log/trim.hpp"
#include "log/wait.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"
#include "peers/background.hpp"

namespace shmq::log {
namespace {

[[noreturn]] void fail_too_large(const Log& log, std::uint64_t size, std::size_t count) {
  os::fail(Errc::too_large, std::string(count == 1 ? "an entry" : "a batch") + " of " +
                                std::to_string(size) + " bytes is too large for " + log.title() +
                                ", which takes " + std::to_string(entry_limit(log)) +
                                " (half its capacity, and 32 MiB at most); split it" +
                                (size <= limits::entry_bytes ? ", or raise the capacity" : ""));
}

[[noreturn]] void fail_argument(const char* message) { os::fail(Errc::invalid_argument, message); }

[[noreturn]] void fail_two_ids() { fail_argument("choose an entry's `id` or its `ms`, not both"); }

template <class Messages>
[[gnu::always_inline]] inline std::uint32_t measure(const Log& log, Messages messages) {
  if (messages.empty()) [[unlikely]]
    fail_argument("a batch needs at least one entry");
  std::uint64_t size = entry_overhead * (messages.size() - 1);
  std::uint64_t bytes = 0;
  for (const Message& message : messages) {
    if (!message.is_raw() && message.fields().empty()) [[unlikely]] {
      fail_argument("an entry needs at least one field, or a raw payload");
    }
    const std::uint64_t body = format::encoded_size(message);
    size += body;
    bytes += format::record_bytes(static_cast<std::uint32_t>(body));
  }
  if (size > entry_limit(log)) [[unlikely]]
    fail_too_large(log, size, messages.size());
  return static_cast<std::uint32_t>(bytes);
}

// Leaves `note` bytes for a token at the start of the first.
template <class Messages>
[[gnu::always_inline]] inline void fill(const Segment& segment, const Plot& plot, Messages messages,
                                        std::uint32_t note = 0) noexcept {
  std::uint32_t offset = plot.offset;
  for (std::uint32_t ordinal = 0; ordinal < messages.size(); ++ordinal) {
    const Message& message = messages[ordinal];
    const auto size = static_cast<std::uint32_t>(format::encoded_size(message)) + note;
    const std::uint32_t flags =
        (message.is_raw() ? format::record_is_raw : 0) | (note != 0 ? format::record_has_token : 0);
    format::encode(message, begin_record(segment, plot, offset, ordinal, size | flags) + note);
    offset += format::record_bytes(size);
    note = 0;
  }
}

// An add that is bound to fail must not first make room by dropping entries.
Outcome check_chosen_id(Log& log, std::uint32_t count, const AddOptions& options) {
  if (!options.id && !options.ms) return {};
  if (options.id && options.ms) fail_two_ids();
  Pin pin(log);
  return choose_id(find_tail(pin).end.id, count, options, 0);
}

bool has_cap(const AddOptions& options) noexcept { return options.max_length || options.min_id; }

void apply_cap(Log& log, const AddOptions& options) {
  // Only the full trim finds out whether it has removed anything.
  if (options.references != References::keep || log.has_events()) {
    return log.holders().trim(log, {options.max_length, options.min_id, options.references});
  }
  if (options.max_length) raise_head(log, head_for_length(log, *options.max_length));
  if (options.min_id) raise_head(log, head_for_id(log, *options.min_id));
}

[[gnu::noinline]] void cap_after_commit(Log& log, const AddOptions& options) noexcept {
  peers::after_commit(log.peer(), [&] { apply_cap(log, options); });
}

// By the time that an attempt finds the file system full, consumed history has given way.
template <class Attempt>
Outcome attempt_with_space(Log& log, Attempt attempt, std::uint64_t now_ms) {
  for (;; now_ms = os::wall_ms()) {
    try {
      return attempt(now_ms);
    } catch (const Error& error) {
      if (error.code() == Errc::no_space) {
        Pin pin(log);
        if (drop_oldest_for_space(find_tail(pin))) continue;
      }
      if (is_lack_of_room(error)) log.count_refusal();
      throw;
    }
  }
}

// For use once `attempt` has found the stream full.
template <class Attempt>
[[gnu::noinline]] Outcome retry_for_room(Log& log, const AddOptions& options, Attempt attempt) {
  class Room final : public Awaited {
   public:
    Room(Log& log, Attempt& try_again) : log_(log), try_again_(try_again) {}

    bool attempt() override {
      log_.check_not_deleted();
      outcome = attempt_with_space(log_, try_again_, os::wall_ms());
      return outcome.error != Errc::full;
    }
    os::Instant tick() override {
      log_.check_usable();
      return log_.next_tick();
    }
    void enlist(peers::Ticket ticket) override { log::enlist(log_, log_.front().for_room, ticket); }

    Outcome outcome{{}, Errc::full};

   private:
    Log& log_;
    Attempt& try_again_;
  } room(log, attempt);

  if (has_cap(options)) {
    apply_cap(log, options);
    if (room.attempt()) return room.outcome;
  }
  await(log.peer(), room, options.block, default_spin, options.stop);
  if (room.outcome.error == Errc::full) log.count_refusal();
  return room.outcome;
}

template <class Attempt>
Outcome add_with(Log& log, const AddOptions& options, Attempt attempt) {
  const std::uint64_t now_ms = os::wall_ms();
  log.check_usable(now_ms);
  check_syncs(log);
  Outcome outcome = attempt_with_space(log, attempt, now_ms);
  if (outcome.error == Errc::full) [[unlikely]]
    outcome = retry_for_room(log, options, attempt);
  if (outcome.ok()) log.emit("xadd");
  if (outcome.ok() && has_cap(options)) cap_after_commit(log, options);
  return outcome;
}

[[gnu::noinline]] Outcome append_by_draft(Log& log, std::span<const Message> messages,
                                          std::uint32_t bytes, const AddOptions& options) {
  const auto count = static_cast<std::uint32_t>(messages.size());
  if (const Outcome chosen = check_chosen_id(log, count, options); !chosen.ok()) return chosen;
  const Outcome outcome = add_with(log, options, [&](std::uint64_t now_ms) {
    Draft draft(log, count, bytes);
    if (!draft.place()) return Outcome{{}, Errc::full};
    fill(draft.segment(), draft.plot(), messages);
    return draft.commit(options, now_ms);
  });
  if (outcome.ok()) make_add_durable(log, options);
  return outcome;
}

// Stands in an Outcome for an add that had no need to be made.
constexpr auto needless = static_cast<Errc>(-3);

// `decide` fills in the note, or returns the ID to answer with instead of adding.
template <class Decide>
Outcome append_with_note(Log& log, std::span<const Message> messages, const AddOptions& options,
                         Decide decide) {
  const auto count = static_cast<std::uint32_t>(messages.size());
  const std::uint32_t bytes = measure(log, messages) + sizeof(format::TokenNote);
  return add_with(log, options, [&](std::uint64_t now_ms) -> Outcome {
    Draft draft(log, count, bytes);
    for (;;) {
      TokenTurn turn(log, now_ms);
      format::TokenNote note{.entries = count};
      if (const std::optional<Id> earlier = decide(turn, note)) {
        if (turn.is_current()) return {*earlier, needless};
        continue;
      }
      if (draft.plot().offset == 0) {
        if (const Outcome chosen = check_chosen_id(log, count, options); !chosen.ok()) {
          if (turn.is_current()) return chosen;
          continue;
        }
        if (!draft.place()) return {{}, Errc::full};
        fill(draft.segment(), draft.plot(), messages, sizeof note);
      }
      std::memcpy(draft.payload(), &note, sizeof note);
      const Outcome outcome = draft.commit(options, now_ms, &turn);
      if (outcome.ok()) peers::after_commit(log.peer(), [&] { apply_tokens(log); });
      if (outcome.error != gate_closed) return outcome;
    }
  });
}

[[gnu::noinline]] Outcome append_with_token(Log& log, std::span<const Message> messages,
                                            const AddOptions& options) {
  const format::Digest producer = format::digest(options.token.producer);
  const format::Digest token = digest_token(producer, options.token.message, messages);
  const Outcome outcome =
      append_with_note(log, messages, options, [&](TokenTurn& turn, format::TokenNote& note) {
        return turn.plan_add(producer, token, note);
      });
  format::TokenDirectory& tokens = log.header().tokens;  // Its counts are only for show.
  if (!outcome.ok() && outcome.error != needless) return outcome;
  (outcome.ok() ? tokens.added : tokens.repeated).fetch_add(1, relaxed);
  make_add_durable(log, options);  // The first add's maker may have died before its sync.
  return {outcome.id};
}

void refuse_token(const AddOptions& options) {
  if (!options.token.producer.empty() || !options.token.message.empty()) {
    fail_argument("a reservation cannot have a token; use add()");
  }
}

// The common case: the tail has room, and cells for the entries.
template <class Messages>
[[gnu::always_inline]] inline Errc append_in_tail(Log& log, Messages messages, std::uint32_t bytes,
                                                  Id& id, const AddOptions& options) {
  Pin pin(log);
  const Segment tail = pin_tail_to_add(pin);
  const std::uint64_t now_ms = os::wall_ms();
  log.check_usable(now_ms);
  Plot plot{static_cast<std::uint32_t>(messages.size()), bytes};
  if (!take_plot(tail, plot)) [[unlikely]]
    return segment_ended;
  fill(tail, plot, messages);
  const Errc error = link_plot(tail, plot, id, options, now_ms);
  if (error != Errc{}) [[unlikely]]
    give_back(tail, plot, 0);
  tail.prefetch_for_writing(plot.offset + plot.bytes, plot.bytes);
  return error;
}

template <class Messages>
[[gnu::always_inline]] inline Outcome append_any(Log& log, Messages messages,
                                                 const AddOptions& options) {
  if (options.id && options.ms) [[unlikely]]
    fail_two_ids();
  if ((options.token.producer.size() | options.token.message.size()) != 0) [[unlikely]] {
    if (options.token.producer.empty()) fail_argument("a token needs its producer's name");
    return append_with_token(log, messages, options);
  }
  const std::uint32_t bytes = measure(log, messages);
  if (log.is_durable()) [[unlikely]]
    return append_by_draft(log, messages, bytes, options);
  Id id;
  const Errc error = append_in_tail(log, messages, bytes, id, options);
  if (error == segment_ended) [[unlikely]]
    return append_by_draft(log, messages, bytes, options);
  if (error == Errc{}) [[likely]] {
    log.emit("xadd");
    if (has_cap(options)) cap_after_commit(log, options);
  }
  return {{id.ms, id.seq}, error};
}

}  // namespace

Outcome append(Log& log, const Message& message, const AddOptions& options) {
  return append_any(log, std::span<const Message, 1>(&message, 1), options);
}

Outcome append(Log& log, std::span<const Message> messages, const AddOptions& options) {
  return append_any(log, messages, options);
}

Outcome append_once(Log& log, const Message& message, const AddOptions& options, Move& move) {
  const auto decide = [&](TokenTurn& turn, format::TokenNote& note) -> std::optional<Id> {
    const std::optional<format::Digest> last = turn.plan_move(move.origin, move.token, note);
    if (last == move.token || !turn.is_current()) return Id();
    if (last) move.finish(*last);
    if (!move.is_wanted()) return Id();
    return std::nullopt;
  };
  const Outcome outcome = append_with_note(log, std::span(&message, 1), options, decide);
  return outcome.error == needless ? Outcome{} : outcome;
}

std::optional<Draft> reserve(Log& log, std::size_t size, const AddOptions& options) {
  refuse_token(options);
  log.check_usable();
  if (size > entry_limit(log)) fail_too_large(log, size, 1);
  const auto body = static_cast<std::uint32_t>(size);
  Draft draft(log, 1, format::record_bytes(body));
  const auto attempt = [&](std::uint64_t /*now_ms*/) {
    return draft.place() ? Outcome{} : Outcome{{}, Errc::full};
  };
  if (!attempt_with_space(log, attempt, 0).ok() && !retry_for_room(log, options, attempt).ok())
    return std::nullopt;
  draft.size_payload(body);
  return draft;
}

Outcome commit(Draft& draft, const AddOptions& options) {
  refuse_token(options);
  if (const Outcome chosen = check_chosen_id(draft.log(), 1, options); !chosen.ok()) return chosen;
  return add_with(draft.log(), options,
                  [&](std::uint64_t now_ms) { return draft.commit(options, now_ms); });
}

void make_add_durable(Log& log, const AddOptions& options) {
  make_durable(log, has_cap(options) ? Change::other : Change::entries);
}

void fail_add(Log& log, const Outcome& outcome) {
  if (outcome.error == Errc::full) os::fail(Errc::full, explain_full(log));
  if (outcome.error == Errc::id_too_small) {
    os::fail(Errc::id_too_small, "the ID must be above " + to_string(outcome.id) +
                                     ", the last of " + log.title() +
                                     "; choose a higher one, or none");
  }
  os::fail(outcome.error, log.title() + " has no IDs left; delete it, or go on in another stream");
}

}  // namespace shmq::log
