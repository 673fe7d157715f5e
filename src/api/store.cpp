#include <shmq/store.hpp>

#include "api/state.hpp"
#include "group/retention.hpp"
#include "log/catalogue.hpp"
#include "log/settings.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

using detail::StoreState;
using detail::StreamState;

std::filesystem::path path_for(std::string_view name) {
  if (name.empty() || name == "." || name == ".." || name.find('\0') != std::string_view::npos) {
    os::fail(Errc::invalid_argument,
             os::quote(name) + " cannot name a store; give a plain name, or a path with a slash");
  }
  if (name.find('/') == std::string_view::npos) return std::filesystem::path("/dev/shm") / name;
  // A trailing "/" or "/." would have the kernel follow a symbolic link in the store's place.
  std::filesystem::path path = std::filesystem::absolute(name);
  while (path.has_relative_path() && (!path.has_filename() || path.filename() == ".")) {
    path = path.parent_path();
  }
  return path;
}

std::shared_ptr<StreamState> recall(StoreState& store, std::string_view name) {
  const auto one_thread = os::exclude_fork();
  const auto found = store.streams.find(name);
  return found == store.streams.end() ? nullptr : found->second.lock();
}

// Returns the state to use, which is another thread's if that has opened the same file meanwhile.
std::shared_ptr<StreamState> remember(StoreState& store,
                                      const std::shared_ptr<StreamState>& fresh) {
  std::shared_ptr<StreamState> known;  // May be the last reference, so it outlives the lock.
  const auto one_thread = os::exclude_fork();
  if (store.streams.size() >= store.prune_at) {
    std::erase_if(store.streams, [](const auto& entry) { return entry.second.expired(); });
    store.prune_at = 2 * store.streams.size() + 16;
  }
  std::weak_ptr<StreamState>& entry = store.streams[fresh->log->name()];
  known = entry.lock();
  if (known && known->log->inode() == fresh->log->inode()) return known;
  entry = fresh;
  return fresh;
}

std::shared_ptr<StreamState> open_stream(const std::shared_ptr<StoreState>& store,
                                         std::string_view name) {
  store->peer.check_present();
  if (auto known = recall(*store, name);
      known && known->log->is_linked() && !log::is_destroyed(*known->log)) {
    return known;
  }
  auto log = log::open_log(store->peer, group::groups_as_holders(), name);
  if (!log) return nullptr;
  return remember(*store, std::make_shared<StreamState>(StreamState{store, std::move(log)}));
}

}  // namespace

Store Store::open(std::string_view name, const StoreOptions& options) {
  return Store(std::make_shared<StoreState>(path_for(name), os::access_for(options)));
}

const std::filesystem::path& Store::path() const noexcept {
  return state_->peer.directory().path();
}

Stream Store::stream(std::string_view name, const StreamOptions& options) const {
  log::check_options(options);
  for (;;) {
    if (auto stream = open_stream(state_, name)) {
      log::adopt_options(*stream->log, options);
      return Stream(std::move(stream));
    }
    log::create_log(state_->peer, name, options);
  }
}

std::optional<Stream> Store::find_stream(std::string_view name) const {
  auto stream = open_stream(state_, name);
  if (!stream) return std::nullopt;
  return Stream(std::move(stream));
}

std::vector<std::string> Store::stream_names() const {
  state_->peer.check_present();
  return log::log_names(state_->peer, group::groups_as_holders());
}

bool Store::destroy_stream(std::string_view name) const {
  try {
    const auto stream = open_stream(state_, name);
    return stream && log::destroy_log(*stream->log);
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt && error.code() != Errc::foreign_file) throw;
    return log::remove_log_file(state_->peer, name);
  }
}

}  // namespace shmq
