// The notes by which the two lists of a move find each other. link.hpp has the protocol.
#pragma once

#include <optional>

#include "list/link.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::list {

/// A note in `home` about `other`, for the length of one move. A dead peer's is taken over when no
/// other is free.
class HeldIntent : boost::noncopyable {
 public:
  HeldIntent(Log& home, const Log& other);
  ~HeldIntent();

  [[nodiscard]] std::uint32_t index() const noexcept { return index_; }
  /// In the target, before each attempt.
  void aim_at(Sequence segment) noexcept;
  /// For a move that is left open. The note then stays for as long as this peer lives.
  void leave() noexcept { move_intent_ = nullptr; }

 private:
  format::MoveIntent* move_intent_ = nullptr;
  std::uint32_t index_ = 0;
};

/// Finishes the moves into one segment of this list, or into any.
void finish_arrivals(Log& log, std::optional<Sequence> segment = std::nullopt);

}  // namespace shmq::list
