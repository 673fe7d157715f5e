#include "dedup/append.hpp"

#include <cstring>

#include "log/sync.hpp"

namespace shmq::dedup {
namespace {

// Has the record of one message placed so that its payload is aligned. Returns the record's flags.
std::uint32_t align_payload(writing::UncommittedAppend& uncommitted, const Message& message,
                            std::uint32_t alignment_class) {
  if (alignment_class == 0) return 0;
  const auto start = static_cast<std::uint32_t>(format::padded_start(message.fields()));
  if (!message.is_raw() && start == 0) return 0;  // It does not end with a payload.
  uncommitted.make_frame(start + sizeof(format::TokenIntent), alignment_class);
  return static_cast<std::uint32_t>(format::RecordAlignment::put(alignment_class));
}

// `decide` fills in the token intent, or returns the ID to answer with instead of adding.
template <class Decide>
writing::Outcome append_with_intent(Log& log, std::span<const Message> messages,
                                    const AddOptions& options, std::uint64_t now_ms, Decide decide,
                                    std::uint32_t alignment_class = 0) {
  using writing::Status;
  const writing::ReservedRange size = writing::size_of(log, messages);
  return writing::with_space(log, [&]() -> writing::Outcome {
    writing::UncommittedAppend uncommitted(log, size.count,
                                           size.bytes + sizeof(format::TokenIntent));
    const std::uint32_t flags = align_payload(uncommitted, messages.front(), alignment_class);
    for (;;) {
      TokenCheck check(log, now_ms);
      format::TokenIntent intent{.entries = size.count};
      if (const std::optional<Id> earlier = decide(check, intent)) {
        if (check.is_current()) return {*earlier, Status::duplicate};
        continue;
      }
      if (uncommitted.range().offset == 0) {
        const writing::Outcome chosen = writing::check_chosen_id(log, size.count, options);
        if (!chosen.ok()) {
          if (check.is_current()) return chosen;
          continue;
        }
        if (!uncommitted.place()) return {{}, Status::full};
        writing::write_records(uncommitted.segment(), uncommitted.range(), messages, flags,
                               sizeof intent);
      }
      std::memcpy(uncommitted.body(), &intent, sizeof intent);
      const writing::Outcome outcome = uncommitted.commit(options, now_ms, &check);
      if (outcome.ok()) log.peer().after_commit([&] { check.apply_committed(intent, outcome.id); });
      if (outcome.status != Status::gate_closed) return outcome;
    }
  });
}

}  // namespace

writing::Outcome append_with_token(Log& log, std::span<const Message> messages,
                                   const AddOptions& options, std::uint64_t now_ms) {
  const format::Digest producer = format::digest(options.token.producer);
  const format::Digest token = digest_token(producer, options.token.message, messages);
  const auto decide = [&](TokenCheck& check, format::TokenIntent& intent) {
    return check.plan_add(producer, token, intent);
  };
  const writing::Outcome outcome = append_with_intent(log, messages, options, now_ms, decide);
  format::TokenDirectory& tokens = log.header().tokens;  // Its counts are only for show.
  if (outcome.ok()) tokens.added.fetch_add(1, relaxed);
  if (outcome.status == writing::Status::duplicate) tokens.repeated.fetch_add(1, relaxed);
  return outcome;
}

bool append_once(Log& log, const Message& message, std::uint32_t alignment_class, Move& move) {
  const auto decide = [&](TokenCheck& check, format::TokenIntent& intent) -> std::optional<Id> {
    const std::optional<format::Digest> last = check.plan_move(move.origin, move.token, intent);
    if (last == move.token || !check.is_current()) return Id();
    if (last) move.finish(*last);
    if (!move.is_wanted()) return Id();
    return std::nullopt;
  };
  log::check_syncs(log);
  const writing::Outcome outcome =
      append_with_intent(log, std::span(&message, 1), {}, os::wall_ms(), decide, alignment_class);
  if (outcome.status == writing::Status::full) log.count_refusal();
  if (!outcome.ok() && outcome.status != writing::Status::duplicate)
    writing::fail_add(log, outcome);
  return outcome.ok();
}

}  // namespace shmq::dedup
