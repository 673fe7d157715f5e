#include "peers/pending_file.hpp"

#include "format/file_names.hpp"
#include "os/failure.hpp"

namespace shmq::peers {

// The count only decides whether the directory is listed, so every access to it is relaxed.
PendingFile::PendingFile(const os::Directory& directory, PeerId maker,
                         format::Shared<std::uint64_t>* count)
    : directory_(directory), name_(format::pending_file_name(maker)), count_(count) {
  if (count_ != nullptr) count_->fetch_add(1, relaxed);
}

PendingFile::~PendingFile() {
  os::best_effort([this] {
    if (!is_published_) directory_.unlink(name_);
    if (count_ != nullptr) count_->fetch_add(UINT64_MAX, relaxed);
  });
}

bool PendingFile::publish(const std::string& final_name) {
  is_published_ = directory_.rename_if_free(name_, final_name);
  return is_published_;
}

}  // namespace shmq::peers
