#include "dedup/append.hpp"

#include <cstring>

#include "log/sync.hpp"

namespace shmq::dedup {
namespace {

// `decide` fills in the note, or returns the ID to answer with instead of adding.
template <class Decide>
log::Outcome append_with_note(Log& log, std::span<const Message> messages,
                              const AddOptions& options, std::uint64_t now_ms, Decide decide) {
  using log::Status;
  const log::Plot size = log::size_of(log, messages);
  return log::with_space(log, [&]() -> log::Outcome {
    log::Draft draft(log, size.count, size.bytes + sizeof(format::TokenNote));
    for (;;) {
      TokenTurn turn(log, now_ms);
      format::TokenNote note{.entries = size.count};
      if (const std::optional<Id> earlier = decide(turn, note)) {
        if (turn.is_current()) return {*earlier, Status::duplicate};
        continue;
      }
      if (draft.plot().offset == 0) {
        if (const log::Outcome chosen = log::check_chosen_id(log, size.count, options);
            !chosen.ok()) {
          if (turn.is_current()) return chosen;
          continue;
        }
        if (!draft.place()) return {{}, Status::full};
        log::write_records(draft.segment(), draft.plot(), messages, 0, sizeof note);
      }
      std::memcpy(draft.payload(), &note, sizeof note);
      const log::Outcome outcome = draft.commit(options, now_ms, &turn);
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
  const log::Outcome outcome = append_with_note(log, messages, options, now_ms,
                                                [&](TokenTurn& turn, format::TokenNote& note) {
                                                  return turn.plan_add(producer, token, note);
                                                });
  format::TokenDirectory& tokens = log.header().tokens;  // Its counts are only for show.
  if (outcome.ok()) tokens.added.fetch_add(1, relaxed);
  if (outcome.status == log::Status::duplicate) tokens.repeated.fetch_add(1, relaxed);
  return outcome;
}

bool append_once(Log& log, const Message& message, Move& move) {
  const auto decide = [&](TokenTurn& turn, format::TokenNote& note) -> std::optional<Id> {
    const std::optional<format::Digest> last = turn.plan_move(move.origin, move.token, note);
    if (last == move.token || !turn.is_current()) return Id();
    if (last) move.finish(*last);
    if (!move.is_wanted()) return Id();
    return std::nullopt;
  };
  log.check_usable();
  log::check_syncs(log);
  const log::Outcome outcome =
      append_with_note(log, std::span(&message, 1), {}, os::wall_ms(), decide);
  if (outcome.status == log::Status::full) log.count_refusal();
  if (!outcome.ok() && outcome.status != log::Status::duplicate) log::fail_add(log, outcome);
  return outcome.ok();
}

}  // namespace shmq::dedup
