// How a file appears whole in a store: it is made under a temporary name, and then renamed.
//
// The rename is the commit. Dying before it leaves the temporary name, which holds its maker's peer
// ID. The next process to open the store or list its keys removes it once that peer is dead.
#pragma once

#include <string>

#include "format/file_names.hpp"
#include "format/store_file.hpp"
#include "os/directory.hpp"
#include "os/failure.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::peers {

class PendingFile : boost::noncopyable {
 public:
  /// Use Peer::pending_file(). `count` is the store's count of such files, or null. It only decides
  /// whether the directory is listed, so every access to it is relaxed.
  PendingFile(const os::Directory& directory, PeerId maker, format::Shared<std::uint64_t>* count)
      : directory_(directory), name_(format::pending_file_name(maker)), count_(count) {
    if (count_ != nullptr) count_->fetch_add(1, relaxed);
  }
  ~PendingFile() {
    os::best_effort([this] {
      if (!is_published_) directory_.unlink(name_);
      if (count_ != nullptr) count_->fetch_add(UINT64_MAX, relaxed);
    });
  }

  /// The caller creates or links a file under this name.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// False if `final_name` is taken.
  bool publish(const std::string& final_name) {
    is_published_ = directory_.rename_if_free(name_, final_name);
    return is_published_;
  }

 private:
  const os::Directory& directory_;
  std::string name_;
  format::Shared<std::uint64_t>* count_;
  bool is_published_ = false;
};

}  // namespace shmq::peers
