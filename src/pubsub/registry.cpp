#include "pubsub/registry.hpp"

#include <algorithm>

#include "os/allocation.hpp"
#include "os/failure.hpp"
#include "peers/pending_file.hpp"
#include "pubsub/inbox.hpp"

namespace shmq::pubsub {
namespace {

using format::MissCount;
using format::MissGeneration;
using format::subscribers_per_page;
using format::SubscribersFile;
using format::SubscriberState;

// More than one, so that subscribers that keep dying are cleared away faster than they come.
constexpr std::uint32_t probes_per_join = 16;

constexpr std::uint64_t size_with(std::uint32_t slots) {
  return offsetof(SubscribersFile, slots) + slots * sizeof(format::SubscriberSlot);
}

format::Pair word_of(const Occupant& occupant) noexcept {
  return {format::SubscriberGeneration::put(occupant.ref.generation) |
              format::SubscriberStateBits::put(static_cast<std::uint8_t>(occupant.state)),
          occupant.owner};
}

}  // namespace

std::optional<os::File> open_own_file(peers::Peer& peer, const std::string& name, FileKind kind,
                                      std::uint64_t min_size) {
  auto file = peer.directory().open(name);
  if (file && format::check_identity(*file, kind, min_size).store != peer.store_id()) {
    peer.check_present();
    os::fail(Errc::foreign_file, os::quote(file->path()) + " was made in another store; remove it");
  }
  return file;
}

os::File Registry::open_or_create(peers::Peer& peer) {
  constexpr std::uint64_t first_size = size_with(subscribers_per_page);
  for (;;) {
    auto file =
        open_own_file(peer, format::subscribers_file_name, FileKind::subscribers, first_size);
    if (file) return std::move(*file);
    peer.check_present();
    peers::PendingFile pending = peer.pending_file();
    const os::File fresh = peer.directory().create(pending.name(), peer.access());
    peer.with_space([&] { os::preallocate(fresh, 0, first_size); });
    const os::Mapping mapping(fresh, 0, first_size);
    auto& shared = *reinterpret_cast<SubscribersFile*>(mapping.data());
    shared.identity = format::make_identity(FileKind::subscribers, peer.store_id());
    shared.limit.store(subscribers_per_page, relaxed);  // Nobody sees it yet.
    pending.publish(format::subscribers_file_name);
  }
}

Registry::Registry(peers::Peer& peer, const os::File& file)
    : peer_(peer),
      inode_(file.status().inode),
      mapping_(file, 0, sizeof(SubscribersFile)),
      shared_(reinterpret_cast<SubscribersFile*>(mapping_.data())),
      file_id_(shared_->identity.file) {
  os::restore_allocation(file, [this] {
    return std::vector<os::ByteRange>{{0, size_with(shared_->limit.load(seq_cst))}};  // SYNC(limit)
  });
}

std::uint32_t Registry::limit() {
  const std::uint32_t limit = shared_->limit.load(seq_cst);  // SYNC(limit)
  if (limit != checked_limit_.load(relaxed)) {               // Caches a fact about the file.
    const os::File file = reopen();
    if (limit == 0 || limit % subscribers_per_page != 0 || limit > limits::subscribers_per_store ||
        file.status().size < size_with(limit)) {
      format::fail_corrupt(file.path(), FileKind::subscribers, "it is shorter than its slots");
    }
    checked_limit_.store(limit, relaxed);
  }
  return limit;
}

Occupant Registry::occupant(std::uint32_t slot) const noexcept {
  const format::Pair word = shared_->slots[slot].word.load();  // SYNC(subscribers)
  return {{slot, format::SubscriberGeneration::get(word.low)},
          static_cast<SubscriberState>(format::SubscriberStateBits::get(word.low)),
          word.high};
}

// The table's own random number keeps the names apart from those of an earlier table. They have a
// fixed width, so that the work of handling them does not depend on that number.
std::string Registry::stem(SubscriberRef ref) const {
  std::string digits(20, '0');
  std::uint64_t rest = file_id_ + ref.generation;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit, rest /= 10) {
    *digit = static_cast<char>('0' + rest % 10);
  }
  return std::to_string(ref.slot) + "-" + digits;
}

Occupant Registry::join() {
  sweep(probes_per_join);
  for (;;) {
    const std::uint32_t seen = limit();
    if (const auto ours = take_free_slot(seen)) return *ours;
    sweep(seen);
    if (const auto ours = take_free_slot(seen)) return *ours;
    add_slots(seen);
  }
}

// There is nothing to announce yet, since the journal is empty.
std::optional<Occupant> Registry::take_free_slot(std::uint32_t limit) {
  for (std::uint32_t index = 0; index < limit; ++index) {
    const Occupant last = occupant(index);
    if (last.state != SubscriberState::free) continue;
    const std::uint64_t generation = (last.ref.generation + 1) & format::SubscriberGeneration::max;
    const Occupant ours{{index, generation}, SubscriberState::live, peer_.id()};
    if (!slot(ours.ref).word.replace(word_of(last), word_of(ours))) continue;  // SYNC(subscribers)
    slot(ours.ref).misses.store(MissGeneration::put(generation), seq_cst);     // SYNC(miss)
    return ours;
  }
  return std::nullopt;
}

void Registry::add_slots(std::uint32_t seen) {
  const auto preallocate = [this](std::uint32_t count) {
    peer_.with_space([&] { os::preallocate(reopen(), 0, size_with(count)); });
  };
  if (!format::grow_table(shared_->limit, seen, limits::subscribers_per_store, preallocate)) {
    os::fail(Errc::limit_reached, peer_.directory().label() + " has " + std::to_string(seen) +
                                      " subscribers, which is the limit; let one subscriber take "
                                      "several channels");
  }
}

void Registry::close(const Occupant& occupant) noexcept {
  peer_.do_housekeeping([&] {
    const SubscriberRef ref = occupant.ref;
    const format::Pair closing = word_of({ref, SubscriberState::closing, peer_.id()});
    format::SubscriberSlot& closed = slot(ref);
    if (!closed.word.replace(word_of(occupant), closing)) return;  // The commit. SYNC(subscribers).
    announce(ref);
    try {
      remove_inbox(peer_, stem(ref));
      peer_.directory().unlink(stem(ref).append(format::journal_suffix));
    } catch (const std::exception&) {
      closed.word.replace(closing, {closing.low, format::dead_peer});  // Lets another peer retry.
      return;
    }
    // SYNC(subscribers): a reader that sees a zero sees that the word has changed.
    for (auto* offset : {&closed.start, &closed.end, &closed.announced}) offset->store(0, seq_cst);
    closed.word.replace(closing, word_of({ref, SubscriberState::free, 0}));
  });
}

void Registry::sweep(std::uint32_t most) {
  const std::uint32_t slots = limit();
  std::uint32_t next = shared_->sweep_from.load(relaxed) % slots;  // Any value will do.
  for (std::uint32_t left = slots; left != 0 && most != 0; --left, next = (next + 1) % slots) {
    // Only spares a closer look; a slot that is missed is met by the next sweep.
    const std::uint64_t word = shared_->slots[next].word.low.load(relaxed);
    if (format::SubscriberStateBits::get(word) == 0) continue;
    const Occupant one = occupant(next);
    if (one.state != SubscriberState::free && probe(one)) --most;
  }
  shared_->sweep_from.store(next, relaxed);
}

void Registry::count_miss(SubscriberRef ref) const noexcept {
  const std::uint64_t tag = MissGeneration::put(ref.generation);
  format::Shared<std::uint64_t>& misses = slot(ref).misses;
  std::uint64_t word = misses.load(relaxed);  // SYNC(subscribers) has made the tag visible.
  while (word - MissCount::get(word) == tag &&
         !misses.compare_exchange(word, tag | MissCount::put(word + 1), seq_cst)) {
  }  // SYNC(miss), SYNC(wake)
}

os::File Registry::reopen() const {
  auto file = peer_.directory().reopen(format::subscribers_file_name, inode_);
  if (!file) fail_removed();
  return std::move(*file);
}

void Registry::fail_removed() const {
  peer_.check_present();
  os::fail(Errc::removed,
           os::quote((peer_.directory().path() / format::subscribers_file_name).native()) +
               " was removed while in use; open the store again");
}

}  // namespace shmq::pubsub
