// What the public handles point to.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "catalog/history.hpp"
#include "group/membership.hpp"
#include "keys/keyspace.hpp"
#include "log/log.hpp"
#include "os/cache.hpp"
#include "peers/peer.hpp"
#include "pubsub/broker.hpp"

namespace shmq::detail {

struct StreamState;

struct OpenLogs {
  std::map<std::string, std::weak_ptr<StreamState>, std::less<>> by_name;
  std::size_t prune_at = 0;
};

struct StoreState {
  StoreState(std::filesystem::path path, const os::Access& access) : peer(std::move(path), access) {
    peer.free_history = [this](std::uint64_t bytes) {
      return catalog::free_history(peer, keys::key_logs(), bytes);
    };
  }

  peers::Peer peer;
  pubsub::Broker broker{peer};
  keys::Keyspace keyspace{peer, broker};
  /// So that handles to one stream share one mapping.
  os::Cache<OpenLogs> open_logs;
};

/// An open log: a stream, a list or an inbox.
struct StreamState {
  std::shared_ptr<StoreState> store;
  catalog::OpenLog log;

  /// Every call on a handle begins with one of these, which throw if the log is gone. With no
  /// daemon, the store's housekeeping falls to those who use it, so about once a second they also
  /// do that.
  [[gnu::always_inline]] void check_usable() const {
    if (log->check_usable()) [[unlikely]]
      do_housekeeping();
  }
  [[gnu::always_inline]] void check_usable(std::uint64_t wall_ms) const {
    if (log->check_usable(wall_ms)) [[unlikely]]
      do_housekeeping();
  }

  /// After a commit: publishes a stream's key event, if the store has chosen those.
  [[gnu::always_inline]] void emit(const char* event) const noexcept {
    store->keyspace.events.emit(format::EventClass::stream, event, log->name());
  }

  [[gnu::cold]] void do_housekeeping() const noexcept;
};

struct GroupState {
  std::shared_ptr<StreamState> stream;
  group::View view;
  std::string name;

  /// A consumer that has not joined yet. Whoever keeps it must keep `stream` too.
  [[nodiscard]] group::Member member(std::string consumer) const {
    return {.name = std::move(consumer),
            .on_created = [of = stream.get()] { of->emit("xgroup-createconsumer"); }};
  }
};

}  // namespace shmq::detail
