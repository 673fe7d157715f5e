// Adds that happen once, however often they are repeated.
//
// Such a record begins with a note of what its commit does to the stream's token table. The commit
// is the usual CAS, and the table is only ever derived from notes:
//  T1. A writer applies all earlier notes, then reads the table to make its own, and commits only
//      if no other note has been committed meanwhile. So the table changes as if in one thread.
//  T2. Each field carries the position of the note that wrote it, and takes only later ones. So
//      anyone may apply a note, any number of times, however late.
//  T3. A segment's notes are applied before it retires.
// Dying before the commit leaves no trace in the table. Dying after it leaves a note that the next
// such writer applies before it looks for its own token.
#pragma once

#include <optional>
#include <span>

#include <shmq/stream.hpp>

#include "dedup/token_table.hpp"
#include "log/tail.hpp"

namespace shmq::dedup {

/// One look at the table, which upholds T1 as the gate of a commit.
class TokenCheck final : public log::Gate {
 public:
  TokenCheck(Log& log, std::uint64_t now_ms);

  // Both fill in the note, and back the rows that it names.
  /// The ID that the token was given, if it is remembered.
  std::optional<Id> plan_add(format::Digest producer, format::Digest token,
                             format::TokenIntent& intent);
  /// The origin's last token.
  std::optional<format::Digest> plan_move(format::Digest origin, format::Digest token,
                                          format::TokenIntent& intent);

  /// Whether the table has stood still so far. If not, what was read from it may be torn.
  bool is_current();
  bool admits(const log::Segment& tail, std::uint32_t count) override;

 private:
  Log& log_;
  std::uint64_t now_ms_;
  Sequence sequence_ = 0;
  std::uint32_t checked_ = 0;  // The records of that segment below it are accounted for.
};

/// Of the message's name or, if that is empty, of the content.
format::Digest digest_token(format::Digest producer, std::string_view name,
                            std::span<const Message> messages);

/// Brings the table up to date.
void apply_tokens(Log& log);
/// Applies the notes among the first `count` records, also for a log that is deleted or renamed.
void apply_tokens(const log::Segment& segment, std::uint32_t count);
/// False if neither this segment nor a later one has a note.
bool may_have_tokens(const Log& log, Sequence sequence) noexcept;
/// Upholds T3 for a sealed segment.
void save_tokens(const log::Segment& segment);

void set_token_window(Log& log, const TokenWindow& window);
TokenInfo token_info(Log& log);

}  // namespace shmq::dedup
