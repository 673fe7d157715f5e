#include "jobs/move.hpp"

#include "group/acknowledger.hpp"
#include "group/counters.hpp"
#include "group/removal.hpp"
#include "log/cut.hpp"
#include "log/deletion.hpp"
#include "log/sync.hpp"

namespace shmq::jobs {
namespace {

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

Lane::Lane(const group::View& group, Log& destination, std::string_view kind, std::uint64_t number,
           bool has_dead_letters)
    : group_(group),
      destination_(destination),
      origin_(format::digest(kind, group.log().header().identity.file + group.index())),
      has_dead_letters_(has_dead_letters) {
  origin_.low += number;  // So the lanes have neighbouring rows in the token table.
}

// It has the group's incarnation, since recovery forgets the epochs of destroyed groups.
format::Digest Lane::token_of(Position position, format::Epoch epoch) const noexcept {
  return {position, group_.incarnation() * (format::EpochBits::max + 1) + epoch};
}

// Finds the entry that a token stands for, if it is still pending.
std::optional<Lane::Located> Lane::find(log::Pin& pin, format::Digest token,
                                        std::optional<SegmentRef> likely) const {
  const Position position = token.low;
  std::optional<log::Segment> segment = likely ? log::try_pin(pin, *likely) : std::nullopt;
  if (!segment || position < segment->first() ||
      position - segment->first() >= segment->find_end().count) {
    log::Walker walker(pin);
    walker.seek(position);
    if (walker.position() != position) return std::nullopt;
    segment = walker.segment();
  }
  group::Ledger ledger(group_, *segment, group_.cursor());
  const auto found = ledger.pending(static_cast<std::uint32_t>(position - segment->first()));
  if (!found || token_of(position, found->delivery.epoch) != token) return std::nullopt;
  return Located{ledger, *found};
}

// For a move that has arrived: the saver whose copy of the destination may lack it, or zero.
PeerId Lane::saver_without(format::Digest token) const {
  const PeerId saver = log::saver_of(destination_.peer());
  if (saver == 0) return 0;
  log::mark_cut(destination_);
  const format::Pair end = destination_.header().cut.end.load();  // SYNC(cut)
  const std::optional<dedup::Arrival> last = dedup::last_arrival(destination_, origin_);
  return end.low == saver && last && last->token == token && last->end <= end.high ? 0 : saver;
}

void Lane::acknowledge(format::Digest token, Add add, std::optional<SegmentRef> likely) const {
  log::Pin pin(group_.log());
  while (auto entry = find(pin, token, likely)) {
    if (add == Add::may_be_unsynced) log::sync_all(destination_);
    const DeliveryState moved =
        format::moved_state(entry->found.delivery.epoch, saver_without(token));
    if (!entry->ledger.replace(entry->found, moved)) continue;
    if (has_dead_letters_) group::add_to(group_, &format::GroupCounters::dead_lettered, 1);
    group::after_ack(group_, entry->ledger.segment(), entry->found.index);
    return;
  }
}

std::optional<format::Digest> Lane::finish_last() const {
  const std::optional<dedup::Arrival> last = dedup::last_arrival(destination_, origin_);
  if (!last) return std::nullopt;
  acknowledge(last->token, Add::may_be_unsynced);
  return last->token;
}

PendingMove::PendingMove(const Lane& lane, Location location, format::Owner owner,
                         format::Epoch stamp)
    : lane_(lane), location_(location), owner_(owner) {
  origin = lane.origin_;
  token = lane.token_of(location.position, stamp);
  if (lane.destination_.is_durable()) finished_ = lane.finish_last();
}

bool PendingMove::add(const Message& message, const std::function<void()>& on_added,
                      std::uint32_t alignment_class) {
  if (dedup::append_once(lane_.destination_, message, alignment_class, *this)) on_added();
  return !is_lost_;
}

void PendingMove::acknowledge() const {
  lane_.acknowledge(token, Lane::Add::is_synced, location_.segment);
}

void PendingMove::finish(format::Digest earlier) {
  if (earlier == finished_) return;
  lane_.acknowledge(earlier, Lane::Add::may_be_unsynced, location_.segment);
  // The ack, whoever has made it, is durable before its token is replaced.
  log::sync_all(lane_.group_.log());
}

bool PendingMove::is_wanted() {
  log::Pin pin(lane_.group_.log());
  const auto entry = lane_.find(pin, token, location_.segment);
  is_lost_ = !entry || entry->found.delivery.owner != owner_;
  return !is_lost_;
}

bool move_dead_letter(const group::View& group, Location location, format::Owner owner,
                      const Delivery& delivery) {
  const std::optional<DeliveryState> state = pending_state(group, location);
  if (!state) return false;
  PendingMove move(Lane::of_dead_letters(group, delivery.destination), location, owner,
                   state->epoch);
  log::sync_all(group.log());
  if (!move.add(delivery.message, delivery.on_added, delivery.alignment_class)) return false;
  log::sync_all(delivery.destination);
  move.acknowledge();
  log::sync_all(group.log());
  return true;
}

bool move_entry(Log& source, Id id, const Delivery& delivery) {
  EntryMove move(source, id, delivery.destination);
  log::sync_all(source);  // Or a later entry could get this ID after a power loss.
  const bool has_added =
      dedup::append_once(delivery.destination, delivery.message, delivery.alignment_class, move);
  if (has_added) delivery.on_added();
  move.finish(move.token);
  return has_added;
}

}  // namespace shmq::jobs
