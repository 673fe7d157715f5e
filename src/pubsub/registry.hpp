// The table of a store's subscribers. A slot says who owns it and how far its journal goes; the
// names of that journal and of its inbox follow from the slot's number and generation.
//
// SYNC(subscribers): whoever changes a slot then raises its page's version and then the table's. A
// publisher reads the three the other way round, so while the table's version stands still its copy
// of the subscriptions is good. Every step is sequentially consistent.
//
// Files are made only after their slot is live and removed before it is free, so a dead process
// leaves none that the slot does not lead to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "format/subscribers.hpp"
#include "peers/peer.hpp"

namespace shmq::pubsub {

/// Names one subscriber for good, although its slot is reused.
struct SubscriberRef {
  std::uint32_t slot = 0;
  std::uint64_t generation = 0;

  friend bool operator==(const SubscriberRef&, const SubscriberRef&) = default;
};

/// What a slot's word said at one moment.
struct Occupant {
  SubscriberRef ref;
  format::SubscriberState state = format::SubscriberState::free;
  PeerId owner = 0;

  friend bool operator==(const Occupant&, const Occupant&) = default;
};

/// Thread-safe.
class Registry {
 public:
  /// Creates the file if absent, which commits when it gets its name.
  explicit Registry(peers::Peer& peer) : Registry(peer, open_or_create(peer)) {}

  [[nodiscard]] peers::Peer& peer() const noexcept { return peer_; }
  [[nodiscard]] format::SubscribersFile& shared() const noexcept { return *shared_; }
  [[nodiscard]] format::SubscriberSlot& slot(SubscriberRef ref) const noexcept {
    return shared_->slots[ref.slot];
  }
  /// How many slots may be touched.
  [[nodiscard]] std::uint32_t limit();
  [[nodiscard]] Occupant occupant(std::uint32_t slot) const noexcept;
  /// What the names of a subscriber's files begin with. No other ever has the same.
  [[nodiscard]] std::string stem(SubscriberRef ref) const;

  /// Takes a slot, with one CAS. Throws Errc::limit_reached.
  Occupant join();
  /// Tells publishers of a change to the slot. SYNC(subscribers): both versions.
  void announce(SubscriberRef ref) const noexcept {
    shared_->page_versions[ref.slot / format::subscribers_per_page].fetch_add(1, seq_cst);
    shared_->version.fetch_add(1, seq_cst);
  }
  /// Frees a slot and its files. Any peer may, once the owner is dead. Commits with the CAS to
  /// "closing"; whatever is left undone after that is repeated once this process is dead too.
  void close(const Occupant& occupant) noexcept;
  /// Whether the owner lives. If not, closes the slot.
  bool probe(const Occupant& occupant) {
    if (peer_.is_alive(occupant.owner)) return true;
    close(occupant);
    return false;
  }
  /// Probes slots until it has found `most` living owners, going on from the last sweep by anyone.
  void sweep(std::uint32_t most);

  /// Counts a message that the inbox could not take. Does nothing if the slot has been taken again.
  void count_miss(SubscriberRef ref) const noexcept;

  /// Throws Errc::removed if the file has lost its name.
  void check_present() const {
    if (!peer_.directory().holds(format::subscribers_file_name, inode_)) fail_removed();
  }

 private:
  Registry(peers::Peer& peer, const os::File& file);
  static os::File open_or_create(peers::Peer& peer);
  std::optional<Occupant> take_free_slot(std::uint32_t limit);
  void add_slots(std::uint32_t seen);
  [[nodiscard]] os::File reopen() const;
  [[noreturn]] void fail_removed() const;

  peers::Peer& peer_;
  os::Inode inode_;
  os::Mapping mapping_;
  format::SubscribersFile* shared_;
  std::uint64_t file_id_;
  std::atomic<std::uint32_t> checked_limit_{format::subscribers_per_page};
};

/// Opens a file of this kind and this store. Empty if there is none of that name.
std::optional<os::File> open_own_file(peers::Peer& peer, const std::string& name, FileKind kind,
                                      std::uint64_t min_size);

}  // namespace shmq::pubsub
