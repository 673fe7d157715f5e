// What the public handles point to. Handles to one log share one StreamState.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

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

  /// Every call on a handle begins with check_usable(), which throws if the log is gone. There is
  /// no daemon, so about once a second it also does the store's housekeeping.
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

  /// A consumer that has not joined yet. Its keeper must keep `stream` alive too.
  [[nodiscard]] group::Member member(std::string consumer) const {
    return {.name = std::move(consumer),
            .on_created = [of = stream.get()] { of->emit("xgroup-createconsumer"); }};
  }
};

/// Opens the key's log of any kind, even an empty list's. Returns null if there is none.
std::shared_ptr<StreamState> open_any_log(const std::shared_ptr<StoreState>& store,
                                          std::string_view name);

/// Null if the name has no log of this kind. Throws Errc::wrong_type if it is another kind of key.
std::shared_ptr<StreamState> find_log(const std::shared_ptr<StoreState>& store, FileKind kind,
                                      std::string_view name);

/// As find_log(), but creates the log if it is absent.
std::shared_ptr<StreamState> ensure_log(const std::shared_ptr<StoreState>& store, FileKind kind,
                                        std::string_view name, const StreamOptions& options);

}  // namespace shmq::detail
