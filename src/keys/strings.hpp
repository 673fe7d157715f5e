// A store's strings as one process sees them: finding, creating and losing their root.
//
// A store has no root until its first string or deadline. The root's name commits its creation.
#pragma once

#include "keys/root.hpp"
#include "peers/sleeper.hpp"

namespace shmq::keys {

/// Thread-safe.
class Strings : boost::noncopyable {
 public:
  explicit Strings(peers::Peer& peer) noexcept : peer_(peer) {}
  ~Strings();

  /// On a disk, the standing request to sync the strings later. The Keyspace sets it.
  std::shared_ptr<peers::FlushRequest> flush_request;

  [[nodiscard]] peers::Peer& peer() const noexcept { return peer_; }
  /// Null if there is none. The first call recovers or upgrades it, if need be.
  [[nodiscard, gnu::always_inline]] Root* root() {
    Root* const known = known_root();
    return known != nullptr ? known : open();
  }
  /// Null if this process has not used it yet.
  [[nodiscard]] Root* known_root() const noexcept { return root_.load(acquire); }  // SYNC(attach)
  Root& ensure_root();
  /// Whether it has lately failed to open. That may have taken long, so housekeeping does not
  /// retry.
  [[nodiscard]] bool is_out_of_reach(std::uint64_t now_ms) const noexcept {
    constexpr std::uint64_t retry_ms = 30'000;
    return known_root() == nullptr && now_ms - failed_ms_.load(relaxed) < retry_ms;
  }
  /// Looks at the files, which only a stranger changes. Call it about once a second.
  void check_files();
  /// Removes all strings and timers, damaged or not.
  void clear();

  /// No record's deadline is nearer. Zero if there is none.
  [[nodiscard]] DeadlineMs next_deadline() const noexcept {
    return Bound(peer_.shared().next_deadline).get();  // SYNC(deadline)
  }
  /// Asks for a ring if the next deadline comes nearer. Call it before next_deadline().
  void enlist(peers::Ticket ticket) const noexcept {
    // SYNC(deadline): either the caller sees a nearer deadline, or its setter sees this.
    peer_.doorbell(ticket.doorbell).deadline_ticket.store(ticket.number, seq_cst);
  }

 private:
  // A root that has lost its name is kept too, since other threads may still be using it.
  struct Opened {
    Opened(peers::Peer& peer, os::File file) : root(peer, std::move(file)) {}

    Root root;
    Opened* older = nullptr;
  };

  Root* open();

  peers::Peer& peer_;
  std::atomic<Root*> root_{nullptr};
  std::atomic<Opened*> opened_{nullptr};
  std::atomic<std::uint64_t> failed_ms_{0};  // Relaxed: it only steers timing.
};

}  // namespace shmq::keys
