#include "jobs/dead_letter.hpp"

#include "dedup/append.hpp"
#include "group/acknowledger.hpp"
#include "group/counters.hpp"
#include "group/ledger.hpp"
#include "log/cut.hpp"
#include "log/sync.hpp"

namespace shmq::jobs {
namespace {

// For the delivery state of an entry just acknowledged as a dead letter: tells a later cut that the
// other stream has the entry. Dying before the CAS leaves it in both streams of a starting save.
void mark_moved_outside_cut(const Log& log, format::SharedPair& delivery) noexcept {
  const format::Pair seen = delivery.load();  // SYNC(delivery): this and the CAS.
  if (format::DeliveryState::decode(seen).status == format::DeliveryStatus::acknowledged &&
      log::saver_of(log.peer()) == 0) {
    delivery.replace(seen, {seen.low, format::moved_outside_cut});
  }
}

class DeadLetterMove final : public dedup::Move {
 public:
  DeadLetterMove(const group::View& group, format::Owner owner, Position position,
                 format::Epoch epoch, Log& destination)
      : group_(group), owner_(owner), destination_(destination) {
    origin = format::digest("dead letters", group.log().header().identity.file + group.index());
    token = {position, unique_epoch(epoch)};
  }

  void finish(format::Digest earlier) override {
    log::Pin pin(group_.log());
    while (auto entry = find(pin, earlier)) {
      log::sync_all(destination_);  // D6: the add is durable before the ack.
      if (!entry->ledger.acknowledge(entry->found)) continue;
      mark_moved_outside_cut(group_.log(), entry->ledger.table().at(entry->found.index));
      group::add_to(group_, &format::GroupCounters::dead_lettered, 1);
      group::after_ack(group_, entry->ledger.segment(), entry->found.index);
      return log::sync_all(group_.log());  // The ack is durable before its token is replaced.
    }
  }

  bool is_wanted() override {
    log::Pin pin(group_.log());
    const auto entry = find(pin, token);
    is_lost = !entry || entry->found.delivery.owner != owner_;
    return !is_lost;
  }

  bool is_lost = false;  // Whether is_wanted() has found that the owner no longer has the entry.

 private:
  struct Located {
    group::Ledger ledger;
    group::Pending found;
  };

  // Adds the group's incarnation, since recovery forgets the epochs of destroyed groups.
  [[nodiscard]] std::uint64_t unique_epoch(format::Epoch epoch) const noexcept {
    return group_.incarnation() * (format::EpochBits::max + 1) + epoch;
  }

  // Finds the entry that a token stands for, if it is still pending.
  std::optional<Located> find(log::Pin& pin, format::Digest wanted) const {
    log::Walker walker(pin);
    walker.seek(wanted.low);
    if (walker.position() != wanted.low) return std::nullopt;
    group::Ledger ledger(group_, walker.segment(), group_.cursor());
    const auto found = ledger.pending(walker.index());
    if (!found || unique_epoch(found->delivery.epoch) != wanted.high) return std::nullopt;
    return Located{ledger, *found};
  }

  const group::View& group_;
  format::Owner owner_;
  Log& destination_;
};

}  // namespace

bool move_to_dead_letters(const group::View& group, std::string_view group_name,
                          format::Owner owner, const Entry& entry, std::string_view error,
                          Log& destination, const std::function<void()>& on_added) {
  const std::string id = to_string(entry.id());
  const std::string deliveries = std::to_string(entry.deliveries());
  std::vector<Field> fields{{"dead.stream", group.log().name()},
                            {"dead.group", group_name},
                            {"dead.id", id},
                            {"dead.deliveries", deliveries},
                            {"dead.error", error}};
  for (const Field& field : entry) fields.push_back(field);
  log::Pin pin(group.log());
  log::Walker walker(pin);
  if (!walker.find(entry.id())) return false;
  const auto found =
      group::Ledger(group, walker.segment(), group.cursor()).pending(walker.index() - 1);
  if (!found) return false;
  DeadLetterMove move(group, owner, walker.position() - 1, found->delivery.epoch, destination);
  log::sync_all(group.log());  // D6 in group/recovery.hpp: the epoch is durable before the add.
  if (dedup::append_once(destination, fields, move)) on_added();
  if (move.is_lost) return false;
  move.finish(move.token);
  return true;
}

}  // namespace shmq::jobs
