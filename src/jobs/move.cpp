#include "jobs/move.hpp"

#include "dedup/append.hpp"
#include "group/acknowledger.hpp"
#include "group/counters.hpp"
#include "group/removal.hpp"
#include "log/cut.hpp"
#include "log/deletion.hpp"
#include "log/sync.hpp"

namespace shmq::jobs {
namespace {

// For the delivery state of an entry just acknowledged as moved: tells a later cut that the other
// stream has the entry. Dying before the CAS leaves it in both streams of a starting save.
void mark_moved_outside_cut(const Log& log, format::SharedPair& delivery) noexcept {
  const format::Pair seen = delivery.load();  // SYNC(delivery): this and the CAS.
  if (DeliveryState::decode(seen).status == format::DeliveryStatus::acknowledged &&
      log::saver_of(log.peer()) == 0) {
    delivery.replace(seen, {seen.low, format::moved_outside_cut});
  }
}

class PendingMove final : public dedup::Move {
 public:
  PendingMove(const group::View& group, Location location, format::Owner owner, format::Epoch epoch,
              MoveKind kind, Log& destination)
      : group_(group), location_(location), owner_(owner), kind_(kind), destination_(destination) {
    origin = format::digest(kind == MoveKind::dead_letter ? "dead letters" : "scheduled entries",
                            group.log().header().identity.file + group.index());
    token = {location.position, unique_epoch(epoch)};
  }

  void finish(format::Digest earlier) override {
    log::Pin pin(group_.log());
    while (auto entry = find(pin, earlier)) {
      log::sync_all(destination_);  // D6: the add is durable before the ack.
      if (!entry->ledger.acknowledge(entry->found)) continue;
      mark_moved_outside_cut(group_.log(), entry->ledger.table().at(entry->found.index));
      if (kind_ == MoveKind::dead_letter)
        group::add_to(group_, &format::GroupCounters::dead_lettered, 1);
      group::after_ack(group_, entry->ledger.segment(), entry->found.index);
      break;
    }
    log::sync_all(
        group_.log());  // The ack, whoever has made it, is durable before its token is replaced.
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
    std::optional<log::Segment> segment;
    if (wanted.low == location_.position) {
      segment = log::try_pin(pin, location_.segment);
    } else {
      log::Walker walker(pin);
      walker.seek(wanted.low);
      if (walker.position() == wanted.low) segment = walker.segment();
    }
    if (!segment) return std::nullopt;
    group::Ledger ledger(group_, *segment, group_.cursor());
    const auto found = ledger.pending(static_cast<std::uint32_t>(wanted.low - segment->first()));
    if (!found || unique_epoch(found->delivery.epoch) != wanted.high) return std::nullopt;
    return Located{ledger, *found};
  }

  const group::View& group_;
  Location location_;
  format::Owner owner_;
  MoveKind kind_;
  Log& destination_;
};

// The token is the entry's ID.
class EntryMove final : public dedup::Move {
 public:
  EntryMove(Log& source, Id id, Log& destination) : source_(source), destination_(destination) {
    origin = format::digest("entries", source.header().identity.file);
    token = {id.ms, id.seq};
  }

  void finish(format::Digest earlier) override {
    if (has(earlier)) {
      log::sync_all(destination_);  // The add is durable before the removal.
      group::remove_entries(source_, std::array{Id{earlier.low, earlier.high}}, References::keep);
    }
    log::sync_all(
        source_);  // The removal, whoever has made it, is durable before its token is replaced.
  }

  bool is_wanted() override { return has(token); }

 private:
  [[nodiscard]] bool has(format::Digest id) const {
    log::Pin pin(source_);
    log::Walker walker(pin);
    return walker.find({id.low, id.high}) && log::is_present(walker.segment(), walker.index() - 1);
  }

  Log& source_;
  Log& destination_;
};

}  // namespace

bool move_pending(const group::View& group, Location location, format::Owner owner, MoveKind kind,
                  const Delivery& delivery) {
  const std::optional<DeliveryState> state = pending_state(group, location);
  if (!state) return false;
  PendingMove move(group, location, owner, state->epoch, kind, delivery.destination);
  log::sync_all(group.log());  // D6 in group/recovery.hpp: the epoch is durable before the add.
  if (dedup::append_once(delivery.destination, delivery.message, move)) delivery.on_added();
  if (move.is_lost) return false;
  move.finish(move.token);
  return true;
}

bool move_entry(Log& source, Id id, const Delivery& delivery) {
  EntryMove move(source, id, delivery.destination);
  log::sync_all(source);  // Or a later entry could get this ID after a power loss.
  const bool has_added = dedup::append_once(delivery.destination, delivery.message, move);
  if (has_added) delivery.on_added();
  move.finish(move.token);
  return has_added;
}

}  // namespace shmq::jobs
