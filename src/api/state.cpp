#include "api/state.hpp"

#include "catalog/create.hpp"
#include "catalog/destroy.hpp"
#include "catalog/settings.hpp"
#include "durability/sync_policy.hpp"

namespace shmq::detail {
namespace {

// Returns the state to use, which is another thread's if that has opened the same file meanwhile.
std::shared_ptr<StreamState> remember(StoreState& store,
                                      const std::shared_ptr<StreamState>& fresh) {
  fresh->log->owner = fresh;
  std::shared_ptr<StreamState> known;  // May be the last reference, so it outlives the visit.
  const auto is_the_same = [&] {
    return known && known->log->inode() == fresh->log->inode() &&
           known->log->generation() == fresh->log->generation();
  };
  store.open_logs.try_change([&](OpenLogs& logs) {
    if (logs.by_name.size() >= logs.prune_at) {
      std::erase_if(logs.by_name, [](const auto& entry) { return entry.second.expired(); });
      logs.prune_at = 2 * logs.by_name.size() + 16;
    }
    std::weak_ptr<StreamState>& entry = logs.by_name[fresh->log->name()];
    known = entry.lock();
    if (!is_the_same()) entry = fresh;
  });
  return is_the_same() ? known : fresh;
}

// Null unless the stream is among those that this process has closed lately and its file is still
// there.
std::shared_ptr<StreamState> reopen_closed(const std::shared_ptr<StoreState>& store,
                                           std::string_view name) {
  catalog::OpenLog found;
  store->open_logs.try_change([&](OpenLogs& logs) {
    const auto place = std::ranges::find_if(
        logs.closed, [&](const catalog::OpenLog& log) { return log && log->name() == name; });
    if (place != logs.closed.end()) found = std::move(*place);
  });
  if (!found || !found->is_intact() || found->is_deleted()) return nullptr;
  return remember(*store, std::make_shared<StreamState>(store, std::move(found)));
}

void check_is_no_string(StoreState& store, FileKind wanted, std::string_view name) {
  if (keys::FoundString(store.keyspace, name)) {
    keys::fail_wrong_type(name, FileKind::strings, wanted);
  }
}

}  // namespace

StreamState::~StreamState() {
  if (log->kind() != FileKind::stream || log->is_durable() || log->is_deleted()) return;
  store->open_logs.try_change([this](OpenLogs& logs) {
    for (catalog::OpenLog& place : logs.closed) {
      if (log) place.swap(log);  // The oldest is left here, and closes after the visit.
    }
  });
}

void StreamState::do_housekeeping() const noexcept {
  // Not for an inbox: reaping publishes events, and its subscriber decides when it can take those.
  if (!format::is_key(log->kind())) return;
  durability::sync_if_overdue(*log);
  if (store->housekeeper.run()) log->check_again_in(std::chrono::milliseconds(2));
}

std::shared_ptr<StreamState> open_any_log(const std::shared_ptr<StoreState>& store,
                                          std::string_view name) {
  store->peer.check_present();
  store->housekeeper.run();
  std::shared_ptr<StreamState> known;
  store->open_logs.try_read([&](const OpenLogs& logs) {
    const auto found = logs.by_name.find(name);
    if (found != logs.by_name.end()) known = found->second.lock();
  });
  if (!known || !known->log->is_linked()) known = reopen_closed(store, name);
  if (known && !catalog::is_destroyed(*known->log)) {
    return keys::admit_or_destroy(store->keyspace, *known->log) ? known : nullptr;
  }
  known.reset();
  auto log = keys::open_key_log(store->keyspace, name);
  if (!log) return nullptr;
  return remember(*store, std::make_shared<StreamState>(store, std::move(log)));
}

std::shared_ptr<StreamState> find_log(const std::shared_ptr<StoreState>& store, FileKind kind,
                                      std::string_view name) {
  auto found = open_any_log(store, name);
  if (!found) check_is_no_string(*store, kind, name);
  if (!found || found->log->kind() == kind) return found;
  if (keys::exists(*found->log)) keys::fail_wrong_type(name, found->log->kind(), kind);
  return nullptr;
}

std::shared_ptr<StreamState> ensure_log(const std::shared_ptr<StoreState>& store, FileKind kind,
                                        std::string_view name, const StreamOptions& options,
                                        const catalog::Prepare& prepare) {
  catalog::check_options(options);
  for (;;) {
    auto found = open_any_log(store, name);
    if (!found) {
      check_is_no_string(*store, kind, name);
      catalog::create_log(store->peer, kind, name, options, prepare);
    } else if (found->log->kind() == kind) {
      if (catalog::adopt_options(*found->log, options)) durability::make_durable(*found->log);
      return found;
    } else {
      Log& other = *found->log;
      if (keys::exists(other)) keys::fail_wrong_type(name, other.kind(), kind);
      if (const catalog::Eviction eviction(other, [&] { return !keys::exists(other); }); eviction) {
        catalog::create_log(store->peer, kind, name, options, prepare);
      }
    }
  }
}

}  // namespace shmq::detail
