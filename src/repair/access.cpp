// Changing who may use a store.
#include <shmq/maintenance.hpp>

#include "observe/observed_store.hpp"
#include "os/directory.hpp"

namespace shmq {

// The store file goes first, since new files take after it.
void set_store_access(std::string_view name, const StoreOptions& options) {
  const os::Access access = os::access_for(options);
  const observe::ObservedStore observed(os::store_path(name));
  const os::Folder& folder = observed.folder();
  std::vector<std::string> files = folder.names();
  files.insert(files.begin(), format::store_file_name);
  for (const std::string& file_name : files) {
    if (!observe::is_own_file(folder, file_name)) continue;
    if (format::role_of(file_name) == format::Role::socket) continue;  // It stays private.
    const bool is_fifo = format::role_of(file_name) == format::Role::doorbell;
    if (const auto file = is_fifo ? folder.open_fifo(file_name) : folder.open(file_name))
      os::apply_access(*file, access);
  }
  os::apply_access(folder.file(), {os::directory_mode(access.mode), access.group});
}

}  // namespace shmq
