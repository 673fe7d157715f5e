// The staging directory: a private store inside the real one, where a load or a repair builds new
// files. A file commits when it is renamed into the real store. Dying before that leaves the
// directory, which the next load or repair clears, as does the removal of the store.
#pragma once

#include "observe/observed_store.hpp"
#include "os/failure.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::snapshot {

/// Clears the directory before and after its use. The caller must lock out other loads and repairs.
class StagingDirectory : boost::noncopyable {
 public:
  explicit StagingDirectory(const std::filesystem::path& store) : store_(store) {
    observe::clear_staging_directory(store_);
  }
  ~StagingDirectory() {
    os::best_effort([&] { observe::clear_staging_directory(store_); });
  }

  [[nodiscard]] std::filesystem::path path() const {
    return store_.path() / format::staging_directory_name;
  }
  /// The path of a staged file, relative to the real store.
  [[nodiscard]] static std::string relative_path(const std::string& file_name) {
    return std::string(format::staging_directory_name) + '/' + file_name;
  }

 private:
  os::Folder store_;
};

}  // namespace shmq::snapshot
