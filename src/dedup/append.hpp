// Adds that happen once however often they are tried: those with a token, and moves from another
// log. tokens.hpp has the protocol. Neither waits for room, and both may return Status::duplicate.
#pragma once

#include <span>

#include "dedup/tokens.hpp"
#include "writing/append.hpp"

namespace shmq::dedup {

/// The middle step of moving an entry here from elsewhere. The destination keeps each origin's last
/// token for good, and forgets it only after finish() has been called for it.
class Move {
 public:
  format::Digest origin;
  /// Never used for two moves of one origin.
  format::Digest token;

  /// The move with this token has arrived: make sure that its is_wanted() is false from now on.
  virtual void finish(format::Digest earlier) = 0;
  /// Whether the origin still has the entry to give.
  virtual bool is_wanted() = 0;

 protected:
  ~Move() = default;
};

/// A duplicate's ID is that of the first add with this token.
writing::Outcome append_with_token(Log& log, std::span<const Message> messages,
                                   const AddOptions& options, std::uint64_t now_ms);

/// Adds the message unless the move has been made already or is no longer wanted, and returns
/// whether it did. The caller then finishes the move at its origin. Throws if the log is full.
/// The payload gets the alignment of this format::RecordAlignment.
bool append_once(Log& log, const Message& message, std::uint32_t alignment_class, Move& move);

}  // namespace shmq::dedup
