// How a file appears whole in a store: it is made under a temporary name, and then renamed.
//
// The rename is the commit. Dying before it leaves the temporary name, which holds its maker's peer
// ID. The next process to open the store or list its keys removes it once that peer is dead.
#pragma once

#include <string>

#include "format/store_file.hpp"
#include "os/directory.hpp"

namespace shmq::peers {

class Peer;

class PendingFile {
 public:
  explicit PendingFile(Peer& peer);
  /// For the store file, whose maker is no peer yet. Any peer may remove this name at any time,
  /// since the store file then exists.
  explicit PendingFile(const os::Directory& directory);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// The caller creates or links a file under this name.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// False if `final_name` is taken.
  bool publish(const std::string& final_name);

 private:
  const os::Directory& directory_;
  std::string name_;
  format::Shared<std::uint64_t>* count_ = nullptr;
  bool is_published_ = false;
};

bool is_pending_name(std::string_view file_name);

/// For such a name. False if its maker is alive.
bool remove_if_abandoned(const Peer& peer, const std::string& file_name);

/// Does that for the whole directory, which it lists only if a file seems to be pending.
void remove_abandoned_files(const Peer& peer);

}  // namespace shmq::peers
