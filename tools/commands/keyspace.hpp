// A store's keys as commands see them: looked up by name each time, through a cache of handles.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <shmq/shmq.hpp>

namespace shmq::commands {

/// Whether the error says that the stream or group behind a handle no longer exists.
inline bool is_gone(const Error& error) noexcept {
  return error.code() == Errc::stream_deleted || error.code() == Errc::no_such_group;
}

/// Runs `action`. False if it found its stream or group gone.
template <class Action>
bool unless_gone(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (!is_gone(error)) throw;
    return false;
  }
}

struct NameHash : std::hash<std::string_view> {
  using is_transparent = void;
};
template <class Value>
using ByName = std::unordered_map<std::string, Value, NameHash, std::equal_to<>>;

/// A group, with its stream and the consumers lately used.
class OpenGroup {
 public:
  OpenGroup(Stream stream, Group group) : stream_(std::move(stream)), group_(std::move(group)) {}

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] const Group& group() const noexcept { return group_; }
  /// Made if absent. Valid until this is called with another name.
  Consumer& consumer(std::string_view name);

 private:
  Stream stream_;
  Group group_;
  ByName<Consumer> consumers_;
};

/// Every lookup checks that a cached handle is still alive, so a name always means what it means to
/// other processes now. One thread at a time.
class Keyspace {
 public:
  /// Each cached stream, list or group keeps a file mapped, even after another process deletes it.
  explicit Keyspace(Store store, std::size_t cache_size = 128)
      : store_(std::move(store)), cache_size_(cache_size) {}

  [[nodiscard]] const Store& store() const noexcept { return store_; }
  [[nodiscard]] std::optional<Stream> find_stream(std::string_view key);
  /// Created if absent.
  Stream stream(std::string_view key);
  /// Null if the key or the group is missing.
  [[nodiscard]] std::shared_ptr<OpenGroup> find_group(std::string_view key, std::string_view name);
  /// For the name, whatever it holds now.
  [[nodiscard]] std::shared_ptr<List> list(std::string_view key);
  /// False if there was no such key.
  bool remove(std::string_view key);

  void forget(std::string_view key);
  void forget_all();
  /// Lets go of deleted keys and empty lists, so that their memory returns.
  void forget_unneeded();

 private:
  Store store_;
  std::size_t cache_size_;
  ByName<Stream> streams_;
  ByName<std::shared_ptr<List>> lists_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<OpenGroup>> groups_;
};

}  // namespace shmq::commands
