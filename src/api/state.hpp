// What the public handles point to. Handles to one log share one StreamState.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/create.hpp"
#include "catalog/history.hpp"
#include "format/companions.hpp"
#include "group/membership.hpp"
#include "keys/housekeeping.hpp"
#include "log/log.hpp"
#include "os/cache.hpp"
#include "os/pool.hpp"
#include "peers/peer.hpp"
#include "pubsub/broker.hpp"

namespace shmq::detail {

class Requests;
struct GroupState;
struct StreamState;
struct Timetables;

struct OpenLogs {
  std::map<std::string, std::weak_ptr<StreamState>, std::less<>> by_name;
  std::size_t prune_at = 0;
  /// The streams in memory whose last handles have gone most recently, the latest first. They stay
  /// mapped, so that a program which asks for a stream at each use does not open it each time.
  std::array<catalog::OpenLog, 8> closed;
};

struct StoreState {
  StoreState(const std::filesystem::path& path, const os::Access& access) : peer(path, access) {
    peer.free_history = [this](std::uint64_t bytes) {
      return catalog::free_history(peer, keys::key_logs(), bytes);
    };
  }

  peers::Peer peer;
  pubsub::Broker broker{peer};
  keys::Keyspace keyspace{peer, broker};
  keys::Housekeeper housekeeper{keyspace};
  /// So that handles to one stream share one mapping.
  os::Cache<OpenLogs> open_logs;
  /// For Stream::request(). Last, since they use the rest.
  os::Pool<Requests> requests;
};

/// An open log: a stream, a list or an inbox.
struct StreamState : boost::noncopyable {
  StreamState(std::shared_ptr<StoreState> of, catalog::OpenLog opened) noexcept
      : store(std::move(of)), log(std::move(opened)) {}
  ~StreamState();

  std::shared_ptr<StoreState> store;
  catalog::OpenLog log;
  /// The groups in which a stream's scheduled entries wait, as far as they have been opened.
  mutable os::Cache<std::array<std::shared_ptr<const GroupState>, format::schedule_tiers.size()>>
      schedule;
  /// What earlier delivery passes have found out.
  mutable os::Pool<Timetables> timetables;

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
    const keys::Events& events = store->keyspace.events;
    if (events.wants(format::EventClass::stream)) [[unlikely]]
      events.emit(format::EventClass::stream, event, log->name());
  }

  /// Whether the time has come to look for scheduled entries.
  [[nodiscard, gnu::always_inline]] bool is_delivery_due() const noexcept {
    const std::uint64_t due_ms = log->header().next_due.load(seq_cst);  // SYNC(schedule)
    return due_ms != 0 && due_ms <= os::wall_ms();
  }

  /// Every read begins with this, and every wait repeats it: see schedule.cpp. Of a long backlog it
  /// delivers only a few more than the caller wants.
  [[gnu::always_inline]] void deliver_if_due(std::size_t wanted = 1) const noexcept {
    if (is_delivery_due()) [[unlikely]]
      deliver_scheduled(wanted);
  }

  [[gnu::cold]] void do_housekeeping() const noexcept;
  [[gnu::noinline]] void deliver_scheduled(std::size_t wanted) const noexcept;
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
                                        std::string_view name, const StreamOptions& options,
                                        const catalog::Prepare& prepare = {});

}  // namespace shmq::detail
