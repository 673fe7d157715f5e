#include <shmq/store.hpp>

#include <algorithm>

#include "api/state.hpp"
#include "catalog/destroy.hpp"
#include "catalog/open.hpp"
#include "durability/sync_policy.hpp"
#include "keys/listing.hpp"
#include "keys/reconcile.hpp"
#include "keys/sync.hpp"
#include "keys/timers.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"
#include "peers/syncing.hpp"

namespace shmq {
namespace {

void sync_key(Log& log) {
  // keys::exists() helps finish whatever a dead peer has begun on a list.
  log.peer().do_housekeeping([&] { static_cast<void>(keys::exists(log)); });
  if (os::throws(Errc::stream_deleted, [&] { durability::sync_with_marks(log); })) {
    durability::sync_renamed(log);
  }
}

}  // namespace

Store Store::open(std::string_view name, const StoreOptions& options) {
  if (options.sync) peers::check_sync_policy(*options.sync);
  auto state = std::make_shared<detail::StoreState>(os::store_path(name), os::access_for(options));
  if (options.sync) peers::adopt_sync_policy(state->peer, *options.sync);
  keys::reconcile(state->keyspace);
  // Some stores are only ever used by processes that run one command.
  state->housekeeper.reap_all();
  return Store(std::move(state));
}

bool Store::is_durable() const noexcept { return state_->peer.is_durable(); }

void Store::sync() const {
  if (!is_durable()) return;
  state_->peer.check_present();
  std::exception_ptr failure;  // One key's trouble is no reason to leave the others unsafe.
  for (const std::string& file : catalog::log_files(state_->peer)) {
    try {
      if (const auto log = catalog::open_log_file(state_->peer, keys::key_logs(), file))
        sync_key(*log);
    } catch (const Error& error) {
      if (error.code() != Errc::stream_deleted) failure = std::current_exception();
    }
  }
  state_->peer.sync();
  os::sync(state_->peer.directory());
  keys::sync_with_mark(state_->keyspace.strings);
  if (failure) std::rethrow_exception(failure);
}

void Store::set_sync_policy(const SyncPolicy& policy) const {
  peers::set_sync_policy(state_->peer, policy);
  sync();
}

SyncPolicy Store::sync_policy() const { return peers::sync_policy(state_->peer); }

Keys Store::keys() const { return Keys(state_); }

const std::filesystem::path& Store::path() const noexcept {
  return state_->peer.directory().path();
}

Stream Store::stream(std::string_view name, const StreamOptions& options) const {
  for (const std::string& group : options.groups) {
    group::check_name("group", group, limits::group_name_bytes);
  }
  Stream stream(detail::ensure_log(state_, FileKind::stream, name, options));
  for (const std::string& group : options.groups) stream.group(group);
  return stream;
}

std::optional<Stream> Store::find_stream(std::string_view name) const {
  auto stream = detail::find_log(state_, FileKind::stream, name);
  if (!stream) return std::nullopt;
  return Stream(std::move(stream));
}

std::vector<std::string> Store::stream_names() const {
  std::vector<std::string> names;
  keys::for_each_key_log(state_->keyspace, [&](const Log& log) {
    if (log.kind() == FileKind::stream) names.push_back(log.name());
  });
  std::ranges::sort(names);
  return names;
}

bool Store::destroy_stream(std::string_view name) const {
  std::shared_ptr<detail::StreamState> stream;
  try {
    stream = detail::find_log(state_, FileKind::stream, name);
    return stream && keys::remove_log(state_->keyspace, *stream->log);
  } catch (const Error& error) {
    if (stream ? !keys::is_damage(error) : !keys::bars_opening(error)) throw;
    return catalog::remove_log_file(state_->peer, FileKind::stream, name);
  }
}

}  // namespace shmq
