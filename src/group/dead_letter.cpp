#include "group/dead_letter.hpp"

#include "group/acknowledger.hpp"
#include "group/ledger.hpp"
#include "log/append.hpp"

namespace shmq::group {
namespace {

class DeadLetter final : public log::Move {
 public:
  DeadLetter(const View& group, Owner owner, Position position, format::Epoch stamp)
      : group_(group), owner_(owner) {
    origin = format::digest("dead letters", group.log().header().identity.file + group.index());
    token = {position, stamp};
  }

  void finish(format::Digest earlier) override {
    log::Pin pin(group_.log());
    while (auto spot = find(pin, earlier)) {
      if (!spot->ledger.settle(spot->found)) continue;
      return after_settling(group_, spot->ledger.segment(), spot->found.index);
    }
  }

  bool is_wanted() override {
    log::Pin pin(group_.log());
    const auto spot = find(pin, token);
    lost_ = !spot || spot->found.cell.owner != owner_;
    return !lost_;
  }

  [[nodiscard]] bool is_lost() const noexcept { return lost_; }

 private:
  struct Spot {
    Ledger ledger;
    Pending found;
  };

  // The entry that a token stands for, if it is still pending.
  std::optional<Spot> find(log::Pin& pin, format::Digest wanted) const {
    log::Walker walker(pin);
    walker.seek(wanted.low);
    if (walker.position() != wanted.low) return std::nullopt;
    Ledger ledger(group_, walker.segment(), group_.cursor());
    const auto found = ledger.pending(walker.index());
    if (!found || found->cell.epoch != wanted.high) return std::nullopt;
    return Spot{ledger, *found};
  }

  const View& group_;
  Owner owner_;
  bool lost_ = false;
};

}  // namespace

bool move_to_dead_letters(const View& group, const Member& member, Id id, log::Log& destination,
                          const Message& letter) {
  log::Pin pin(group.log());
  log::Walker walker(pin);
  if (!walker.find(id)) return false;
  const auto found = Ledger(group, walker.segment(), group.cursor()).pending(walker.index() - 1);
  if (!found) return false;
  DeadLetter move(group, member.owner, walker.position() - 1, found->cell.epoch);
  const log::Outcome outcome = log::append_once(destination, letter, {}, move);
  if (!outcome.ok()) log::fail_add(destination, outcome);
  if (move.is_lost()) return false;
  move.finish(move.token);
  return true;
}

}  // namespace shmq::group
