// Removing a store.
#include <algorithm>

#include <shmq/maintenance.hpp>

#include "observe/observed_store.hpp"
#include "os/directory.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

// Empty if it has no work left.
std::string unfinished_work(const KeyView& key) {
  if (key.condition == KeyView::Condition::awaits_recovery) return "awaits recovery";
  if (key.condition == KeyView::Condition::unreadable) return "cannot be read";
  for (const GroupView& group : key.groups) {
    if (group.lag == 0 && group.pending == 0) continue;
    return "has " + std::to_string(group.lag) + " unread and " + std::to_string(group.pending) +
           " pending in group " + os::quote(group.name);
  }
  if (!key.groups.empty() || key.length == 0) return "";
  return "has a length of " + std::to_string(key.length) +
         (key.type == KeyType::list ? "" : " and no group");
}

void check_finished(const os::Folder& folder, const os::File& store) {
  const std::string title = "the store " + os::quote(folder.path().native());
  const Observer observer = Observer::open(folder.path().native());
  if (!os::try_lock_all(store)) {
    const std::vector<ProcessId> peers = observer.store().peers;
    os::fail(Errc::in_use,
             title + " is in use" +
                 (peers.empty() ? "" : " by process " + std::to_string(peers.front())));
  }
  for (const std::string& file : folder.names()) {
    if (format::role_of(file) == format::Role::damaged && observe::is_own_file(folder, file)) {
      os::fail(Errc::in_use,
               title + " may hold unconsumed work: a repair has kept " + os::quote(file));
    }
  }
  for (const KeyView& key : observer.logs(Detail::groups)) {
    const std::string work = unfinished_work(key);
    if (!work.empty())
      os::fail(Errc::in_use,
               title + " may hold unconsumed work: " + os::quote(key.name) + ' ' + work);
  }
}

}  // namespace

// The store file goes last, so that a removal which is cut short can be made again.
std::vector<std::string> remove_store(std::string_view name, RemoveIf only_if) {
  const os::Folder folder(os::store_path(name));
  const auto store = observe::is_own_file(folder, format::store_file_name)
                         ? folder.open(format::store_file_name, os::Folder::Use::write)
                         : std::nullopt;
  if (!store) {
    os::fail(Errc::foreign_file,
             os::quote(folder.path().native()) +
                 " is not a store, or has lost its file \"store\"; nothing was removed");
  }
  if (only_if == RemoveIf::finished) check_finished(folder, *store);
  for (const std::string& file : folder.names()) {
    if (file != format::store_file_name && observe::is_own_file(folder, file)) folder.unlink(file);
  }
  observe::clear_staging_directory(folder);
  folder.unlink(format::store_file_name);
  std::vector<std::string> left = folder.names();
  std::ranges::sort(left);
  if (left.empty()) folder.remove();
  return left;
}

}  // namespace shmq
