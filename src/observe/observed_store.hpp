// The store that is being observed: its files, and who is attached to it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include <shmq/observer.hpp>

#include "format/file_names.hpp"
#include "format/group.hpp"
#include "observe/copy.hpp"
#include "os/folder.hpp"

namespace shmq::observe {

using format::Role;
using format::role_of;

/// Whether the file has one of shmq's names, and the type or magic number that goes with it.
bool is_own_file(const os::Folder& folder, const std::string& name);
/// Removes the staging directory of the store in this folder, if it has one.
void clear_staging_directory(const os::Folder& store);

constexpr ProcessId process_of(PeerId peer) noexcept { return format::PeerPid::get32(peer); }

/// Positions below which a group has nothing pending, by file, group and epoch. They stay true (G2
/// in group/ledger.hpp), and stand in for the hints that an observer cannot leave in the file.
class Floors {
 public:
  using Key = std::tuple<std::uint64_t, std::uint32_t, format::Epoch>;

  Position& operator[](const Key& key) {
    const auto old = older_.find(key);
    return newer_.try_emplace(key, old == older_.end() ? 0 : old->second).first->second;
  }
  /// Forgets the floors that have not been asked for since the last call.
  void age() { older_ = std::exchange(newer_, {}); }

 private:
  std::map<Key, Position> older_;
  std::map<Key, Position> newer_;
};

class ObservedStore {
 public:
  /// A directory of key files passes without its store file, so that it can be diagnosed.
  explicit ObservedStore(std::filesystem::path path);

  /// Reads the store file again, which may have been replaced.
  void refresh();

  [[nodiscard]] const os::Folder& folder() const noexcept { return folder_; }
  /// Null if the store file is missing or unreadable, and store_error() then says why.
  [[nodiscard]] const format::StoreFile* front() const noexcept {
    return front_ ? &**front_ : nullptr;
  }
  [[nodiscard]] const std::optional<Error>& store_error() const noexcept { return store_error_; }
  /// Whether a file with this identity belongs to the store file.
  [[nodiscard]] bool owns(const format::Identity& identity) const noexcept {
    return front_ && (*front_)->identity.store == identity.store;
  }

  /// The file system's free space, as of the last refresh().
  [[nodiscard]] std::uint64_t free_bytes() const noexcept { return free_bytes_; }
  [[nodiscard]] bool is_on_disk() const noexcept { return is_on_disk_; }
  [[nodiscard]] bool awaits_recovery() const noexcept { return awaits_recovery_; }
  [[nodiscard]] bool awaits_recovery(format::Session of_file) const noexcept {
    return is_on_disk_ && (awaits_recovery_ || of_file != peek(front()->durability.session));
  }
  [[nodiscard]] bool awaits_recovery(const format::StreamHeader& header) const noexcept {
    return awaits_recovery(peek(header.durability.session));
  }

  [[nodiscard]] std::vector<PeerId> peers() const;
  [[nodiscard]] bool is_alive(PeerId peer) const;
  /// The living peer that is asleep on the ticket in this word of a wait list.
  [[nodiscard]] std::optional<PeerId> sleeper(std::uint64_t waiter) const;
  /// Counts the living subscribers. Throws Damage.
  [[nodiscard]] std::uint64_t count_subscribers() const;
  [[nodiscard]] StoreView describe() const;

  Floors floors;

 private:
  os::Folder folder_;
  bool is_on_disk_;
  bool awaits_recovery_ = false;
  std::uint64_t free_bytes_ = 0;
  std::optional<os::File> file_;
  std::optional<Copy<format::StoreFile, offsetof(format::StoreFile, doorbells)>> front_;
  std::optional<Error> store_error_;
};

}  // namespace shmq::observe
