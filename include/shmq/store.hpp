#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/options.hpp>
#include <shmq/stream.hpp>

namespace shmq {

namespace detail {
struct StoreState;
}

/// A directory of named streams that processes share. Thread-safe and cheap to copy.
class Store {
 public:
  /// Opens the store, creating it if absent. A bare name is a folder under /dev/shm; anything with
  /// a slash is a path, whose parent must exist. Throws Errc::permission_denied, untrusted,
  /// foreign_file, version_mismatch, corrupt or no_space.
  static Store open(std::string_view name, const StoreOptions& options = {});

  [[nodiscard]] const std::filesystem::path& path() const noexcept;

  /// The stream of this name, which may be any bytes; created if absent. Waits only if another
  /// process is in the middle of deleting a stream of that name.
  Stream stream(std::string_view name, const StreamOptions& options = {}) const;
  [[nodiscard]] std::optional<Stream> find_stream(std::string_view name) const;
  /// Ordered by name.
  [[nodiscard]] std::vector<std::string> stream_names() const;

  /// As Stream::destroy(), but also removes a stream whose file is damaged. False if there was
  /// none.
  bool destroy_stream(std::string_view name) const;

 private:
  explicit Store(std::shared_ptr<detail::StoreState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::StoreState> state_;
};

}  // namespace shmq
