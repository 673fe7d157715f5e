#include "commands/keyspace.hpp"

#include <cstddef>

namespace shmq::commands {
namespace {

// Each cached stream or group keeps a file mapped, even after another process has deleted it.
constexpr std::size_t cache_size = 128;

// A full cache starts again. That costs one reopening per name in use, once in `cache_size` misses.
template <class Cache>
void make_room(Cache& cache) {
  if (cache.size() >= cache_size) cache.clear();
}

}  // namespace

Consumer& OpenGroup::consumer(std::string_view name) {
  if (const auto cached = consumers_.find(name); cached != consumers_.end()) return cached->second;
  make_room(consumers_);
  return consumers_.emplace(name, group_.consumer(name)).first->second;
}

std::optional<Stream> Keyspace::find_stream(std::string_view key) {
  if (const auto cached = streams_.find(key); cached != streams_.end()) {
    if (unless_gone([&] { static_cast<void>(cached->second.length()); })) return cached->second;
    forget(key);
  }
  if (key.size() > limits::stream_name_bytes) return std::nullopt;
  std::optional<Stream> found = store_.find_stream(key);
  if (found) {
    make_room(streams_);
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
    const Group& group = cached->second->group();
    if (unless_gone([&] { static_cast<void>(group.lag()); })) return cached->second;
    groups_.erase(cached);
  }
  const std::optional<Stream> stream = find_stream(key);
  if (!stream || name.size() > limits::group_name_bytes) return nullptr;
  const std::optional<Group> group = stream->find_group(name);
  if (!group) return nullptr;
  make_room(groups_);
  return groups_[std::move(names)] = std::make_shared<OpenGroup>(*stream, *group);
}

std::shared_ptr<List> Keyspace::list(std::string_view key) {
  if (const auto cached = lists_.find(key); cached != lists_.end()) return cached->second;
  make_room(lists_);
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
  std::erase_if(groups_, [&](const auto& cached) { return cached.first.first == key; });
}

}  // namespace shmq::commands
