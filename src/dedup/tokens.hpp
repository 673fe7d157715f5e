// Adds that happen once, however often they are repeated.
//
// Such a record begins with a token intent, which says what its commit does to the stream's token
// table. The commit is the usual CAS, and the table is only ever derived from intents:
//  T1. A writer applies all earlier intents, then reads the table to make its own, and commits only
//      if no other intent has been committed meanwhile. So the table changes as if in one thread.
//  T2. Each field carries the position of the intent that wrote it, and takes only later ones. So
//      any peer may apply an intent, any number of times, however late.
//  T3. A segment's intents are applied before it retires.
// Dying before the commit leaves no trace in the table. Dying after it leaves an intent that the
// next writer with a token applies before it looks for its own.
#pragma once

#include <optional>
#include <span>

#include <shmq/stream.hpp>

#include "dedup/token_table.hpp"
#include "writing/tail.hpp"

namespace shmq::dedup {

/// One reading of the token table. As the gate of a commit, it upholds T1.
class TokenCheck final : public writing::Gate {
 public:
  TokenCheck(Log& log, std::uint64_t now_ms);

  /// Returns the token's ID if it is remembered. Otherwise fills in `intent`, with allocated rows.
  std::optional<Id> plan_add(format::Digest producer, format::Digest token,
                             format::TokenIntent& intent);
  /// Fills in `intent`, with an allocated row, and returns the origin's last token.
  std::optional<format::Digest> plan_move(format::Digest origin, format::Digest token,
                                          format::TokenIntent& intent);

  /// Whether the table is unchanged since this check began. If not, what was read may be torn.
  bool is_current();
  bool admits(const log::Segment& tail, std::uint32_t count) override;
  /// After the commit that this has admitted, of a batch whose last ID is `last`.
  void apply_committed(const format::TokenIntent& intent, Id last) const;

 private:
  Log& log_;
  std::uint64_t now_ms_;
  Sequence sequence_ = 0;
  Position first_ = 0;         // Of segment `sequence_`.
  std::uint32_t checked_ = 0;  // The index in that segment from which intents are new.
};

/// The digest of a producer's token: of its `name` or, if that is empty, of the messages.
format::Digest digest_token(format::Digest producer, std::string_view name,
                            std::span<const Message> messages);

struct Arrival {
  format::Digest token;
  Position end = 0;  ///< Just after its entry.
};
/// The last move from this origin.
std::optional<Arrival> last_arrival(Log& log, format::Digest origin);

/// Brings the table up to date.
void apply_tokens(Log& log);
/// Applies the intents among the first `count` records, also for a deleted or renamed log.
void apply_tokens(const log::Segment& segment, std::uint32_t count);
/// False if neither this segment nor a later one has a token intent.
bool may_have_tokens(const Log& log, Sequence sequence) noexcept;
/// Upholds T3 for a sealed segment.
void apply_tokens_before_retiring(const log::Segment& segment);

void set_token_window(Log& log, const TokenWindow& window);
TokenInfo token_info(Log& log);

}  // namespace shmq::dedup
