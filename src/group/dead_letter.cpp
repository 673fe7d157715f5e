#include "group/dead_letter.hpp"

#include "dedup/append.hpp"
#include "group/acknowledger.hpp"
#include "group/counters.hpp"
#include "group/ledger.hpp"
#include "log/append.hpp"
#include "log/cut.hpp"
#include "log/sync.hpp"

namespace shmq::group {
namespace {

class DeadLetter final : public dedup::Move {
 public:
  DeadLetter(const View& group, Owner owner, Position position, format::Epoch stamp,
             log::Log& destination)
      : group_(group), owner_(owner), destination_(destination) {
    origin = format::digest("dead letters", group.log().header().identity.file + group.index());
    token = {position, life_of(stamp)};
  }

  void finish(format::Digest earlier) override {
    log::Pin pin(group_.log());
    while (auto spot = find(pin, earlier)) {
      log::sync_all(destination_);  // D6
      if (!spot->ledger.settle(spot->found)) continue;
      log::note_dead_letter(group_.log(), spot->ledger.column().cell(spot->found.index));
      add_to(group_, &format::GroupCounters::dead_lettered, 1);
      after_settling(group_, spot->ledger.segment(), spot->found.index);
      return log::sync_all(group_.log());  // Before its token can be replaced.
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

  // Recovery forgets the epochs of groups that have been destroyed.
  [[nodiscard]] std::uint64_t life_of(format::Epoch stamp) const noexcept {
    return group_.incarnation() * (format::EpochBits::max + 1) + stamp;
  }

  // The entry that a token stands for, if it is still pending.
  std::optional<Spot> find(log::Pin& pin, format::Digest wanted) const {
    log::Walker walker(pin);
    walker.seek(wanted.low);
    if (walker.position() != wanted.low) return std::nullopt;
    Ledger ledger(group_, walker.segment(), group_.cursor());
    const auto found = ledger.pending(walker.index());
    if (!found || life_of(found->cell.epoch) != wanted.high) return std::nullopt;
    return Spot{ledger, *found};
  }

  const View& group_;
  Owner owner_;
  log::Log& destination_;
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
  DeadLetter move(group, member.owner, walker.position() - 1, found->cell.epoch, destination);
  log::sync_all(group.log());  // D6
  dedup::append_once(destination, letter, move);
  if (move.is_lost()) return false;
  move.finish(move.token);
  return true;
}

}  // namespace shmq::group
