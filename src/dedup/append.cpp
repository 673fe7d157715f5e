#include "dedup/append.hpp"

#include <cstring>

#include "log/sync.hpp"

namespace shmq::dedup {
namespace {

// `decide` fills in the token intent, or returns the ID to answer with instead of adding.
template <class Decide>
log::Outcome append_with_intent(Log& log, std::span<const Message> messages,
                                const AddOptions& options, std::uint64_t now_ms, Decide decide) {
  using log::Status;
  const log::ReservedRange size = log::size_of(log, messages);
  return log::with_space(log, [&]() -> log::Outcome {
    log::UncommittedAppend uncommitted(log, size.count, size.bytes + sizeof(format::TokenIntent));
    for (;;) {
      TokenCheck check(log, now_ms);
      format::TokenIntent intent{.entries = size.count};
      if (const std::optional<Id> earlier = decide(check, intent)) {
        if (check.is_current()) return {*earlier, Status::duplicate};
        continue;
      }
      if (uncommitted.range().offset == 0) {
        const log::Outcome chosen = log::check_chosen_id(log, size.count, options);
        if (!chosen.ok()) {
          if (check.is_current()) return chosen;
          continue;
        }
        if (!uncommitted.place()) return {{}, Status::full};
        log::write_records(uncommitted.segment(), uncommitted.range(), messages, 0, sizeof intent);
      }
      std::memcpy(uncommitted.body(), &intent, sizeof intent);
      const log::Outcome outcome = uncommitted.commit(options, now_ms, &check);
      if (outcome.ok()) log.peer().after_commit([&] { apply_tokens(log); });
      if (outcome.status != Status::gate_closed) return outcome;
    }
  });
}

}  // namespace

log::Outcome append_with_token(Log& log, std::span<const Message> messages,
                               const AddOptions& options, std::uint64_t now_ms) {
  const format::Digest producer = format::digest(options.token.producer);
  const format::Digest token = digest_token(producer, options.token.message, messages);
  const auto decide = [&](TokenCheck& check, format::TokenIntent& intent) {
    return check.plan_add(producer, token, intent);
  };
  const log::Outcome outcome = append_with_intent(log, messages, options, now_ms, decide);
  format::TokenDirectory& tokens = log.header().tokens;  // Its counts are only for show.
  if (outcome.ok()) tokens.added.fetch_add(1, relaxed);
  if (outcome.status == log::Status::duplicate) tokens.repeated.fetch_add(1, relaxed);
  return outcome;
}

bool append_once(Log& log, const Message& message, Move& move) {
  const auto decide = [&](TokenCheck& check, format::TokenIntent& intent) -> std::optional<Id> {
    const std::optional<format::Digest> last = check.plan_move(move.origin, move.token, intent);
    if (last == move.token || !check.is_current()) return Id();
    if (last) move.finish(*last);
    if (!move.is_wanted()) return Id();
    return std::nullopt;
  };
  log::check_syncs(log);
  const log::Outcome outcome =
      append_with_intent(log, std::span(&message, 1), {}, os::wall_ms(), decide);
  if (outcome.status == log::Status::full) log.count_refusal();
  if (!outcome.ok() && outcome.status != log::Status::duplicate) log::fail_add(log, outcome);
  return outcome.ok();
}

}  // namespace shmq::dedup
