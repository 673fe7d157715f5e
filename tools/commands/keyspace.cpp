#include "commands/keyspace.hpp"

#include <cstddef>

namespace shmq::commands {
namespace {

constexpr std::size_t cached_consumers = 128;

// A full cache starts again. That costs one reopening per name in use, once in `size` misses.
template <class Cache>
void make_room(Cache& cache, std::size_t size) {
  if (cache.size() >= size) cache.clear();
}

// Keeps the handles of which `is_needed` says so without throwing.
template <class Cache, class IsNeeded>
void prune(Cache& cache, IsNeeded is_needed) {
  std::erase_if(cache, [&](const auto& cached) {
    try {
      return !is_needed(cached.second);
    } catch (const Error&) {
      return true;
    }
  });
}

// The cheapest call that fails once the handle is stale.
bool is_alive(const Group& group) {
  return unless_gone([&] { static_cast<void>(group.lag()); });
}

}  // namespace

Consumer& OpenGroup::consumer(std::string_view name) {
  if (const auto cached = consumers_.find(name); cached != consumers_.end()) return cached->second;
  make_room(consumers_, cached_consumers);
  return consumers_.emplace(name, group_.consumer(name)).first->second;
}

std::optional<Stream> Keyspace::find_stream(std::string_view key) {
  if (const auto cached = streams_.find(key); cached != streams_.end()) {
    if (cached->second.exists()) return cached->second;
    forget(key);
  }
  if (key.size() > limits::stream_name_bytes) return std::nullopt;
  std::optional<Stream> found = store_.find_stream(key);
  if (found) {
    make_room(streams_, cache_size_);
    streams_.emplace(key, *found);
  }
  return found;
}

Stream Keyspace::stream(std::string_view key) {
  std::optional<Stream> found = find_stream(key);
  return found ? *std::move(found) : store_.stream(key);
}

std::shared_ptr<OpenGroup> Keyspace::find_group(std::string_view key, std::string_view name) {
  std::pair<std::string, std::string> names(key, name);
  if (const auto cached = groups_.find(names); cached != groups_.end()) {
    if (is_alive(cached->second->group())) return cached->second;
    groups_.erase(cached);
  }
  const std::optional<Stream> stream = find_stream(key);
  if (!stream || name.size() > limits::group_name_bytes) return nullptr;
  const std::optional<Group> group = stream->find_group(name);
  if (!group) return nullptr;
  make_room(groups_, cache_size_);
  return groups_[std::move(names)] = std::make_shared<OpenGroup>(*stream, *group);
}

std::shared_ptr<List> Keyspace::list(std::string_view key) {
  if (const auto cached = lists_.find(key); cached != lists_.end()) return cached->second;
  make_room(lists_, cache_size_);
  return lists_.emplace(key, std::make_shared<List>(store_.list(key))).first->second;
}

bool Keyspace::remove(std::string_view key) {
  forget(key);
  return store_.keys().remove(key);
}

// A handle keeps even a deleted stream's file mapped.
void Keyspace::forget(std::string_view key) {
  streams_.erase(std::string(key));
  lists_.erase(std::string(key));
  auto group = groups_.lower_bound({std::string(key), {}});
  while (group != groups_.end() && group->first.first == key) group = groups_.erase(group);
}

void Keyspace::forget_all() { *this = Keyspace(store_, cache_size_); }

void Keyspace::forget_unneeded() {
  prune(groups_, [](const auto& open) { return is_alive(open->group()); });
  prune(streams_, [](const Stream& stream) { return stream.exists(); });
  prune(lists_, [](const auto& list) { return list->length() != 0; });
}

}  // namespace shmq::commands
