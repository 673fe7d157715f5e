// The move intents by which the two lists of a move find each other. link.hpp has the protocol.
#pragma once

#include <optional>

#include "list/link.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::list {

/// Holds a move intent in `home` that names `other`. Takes over a dead peer's if none is free.
class HeldIntent : boost::noncopyable {
 public:
  HeldIntent(Log& home, const Log& other);
  ~HeldIntent() {
    if (intent_ != nullptr) intent_->owner.store(0, release);  // SYNC(move)
  }

  [[nodiscard]] std::uint32_t index() const noexcept { return index_; }
  /// Before each attempt, tells the target's intent which segment the move links into. SYNC(move)
  void aim_at(Sequence segment) noexcept { intent_->segment.store(segment, release); }
  /// For a move that is left open. The intent then stays for as long as this peer lives.
  void leave() noexcept { intent_ = nullptr; }

 private:
  format::MoveIntent* intent_ = nullptr;
  std::uint32_t index_ = 0;
};

/// Finishes the moves into one segment of this list, or into any.
void finish_arrivals(Log& log, std::optional<Sequence> segment = std::nullopt);

}  // namespace shmq::list
