// Repairing a store, removing it, and changing who may use it.
//
// For a repair, a lock on the whole store file proves that no peer is attached, and keeps out new
// ones and whoever would begin a session. A salvage commits by renaming the new file over the old,
// and an adoption by writing the store's identity into the file; dying before either leaves the
// fault to be found again.
#include <sys/stat.h>

#include <shmq/maintenance.hpp>

#include "format/companions.hpp"
#include "observe/check.hpp"
#include "os/disk.hpp"
#include "os/process.hpp"
#include "snapshot/builder.hpp"
#include "snapshot/salvage.hpp"

namespace shmq {
namespace {

using format::Role;
using format::store_file_name;
using Repair = Finding::Repair;
using Use = os::Folder::Use;

void put_word(const os::File& file, std::size_t offset, std::uint64_t word) {
  file.write_at(offset, std::as_bytes(std::span(&word, 1)));
}

std::string title_of(const os::Folder& store) {
  return "the store " + os::quote(store.path().native());
}

// Locks the whole store file until it is closed. Throws Errc::in_use if a peer is attached.
void lock_out_peers(const observe::ObservedStore& observed, const os::File& store_file,
                    const char* advice) {
  if (os::try_lock_all(store_file)) return;
  std::string message = title_of(observed.folder()) + " is in use";
  if (const auto peers = observed.peers(); !peers.empty())
    message += " by process " + std::to_string(observe::process_of(peers.front()));
  os::fail(Errc::in_use, message + advice);
}

void set_file_access(const os::Folder& folder, const std::string& name, const os::Access& access) {
  const bool is_fifo = format::role_of(name) == Role::doorbell;
  if (const auto file = is_fifo ? folder.open_fifo(name) : folder.open(name))
    os::apply_access(*file, access);
}

os::Access access_like(const os::FileStatus& status) {
  os::Access access = os::access_of(status);
  access.mode |= S_IRUSR | S_IWUSR;
  return access;
}

class Repairer {
 public:
  explicit Repairer(std::string_view name)
      : observed_(os::store_path(name)), folder_(observed_.folder()) {
    if (const unsigned owner = folder_.file().status().owner; owner != os::user_id()) {
      os::fail(Errc::permission_denied, "only its owner, uid " + std::to_string(owner) +
                                            ", may repair " + title_of(folder_));
    }
  }

  void run(std::span<const Finding> findings) {
    std::vector<Finding> wanted;
    std::ranges::copy_if(findings, std::back_inserter(wanted),
                         [](const Finding& one) { return one.repair != Repair::none; });
    const auto needs_lock = [](const Finding& one) { return one.repair != Repair::set_mode; };
    if (std::ranges::any_of(wanted, needs_lock)) lock_and_recheck(wanted);
    const auto is_of_store = [](const Finding& one) {
      return one.file == store_file_name && one.repair == Repair::adopt;
    };
    if (std::ranges::any_of(wanted, is_of_store)) {
      replace_store_file();
      add_foreign_files(wanted);
    }
    if (observed_.store_error()) throw Error(*observed_.store_error());

    // A file is salvaged first, since what it needs depends on the store that it was made in.
    std::ranges::stable_sort(wanted, std::greater(), &Finding::repair);
    for (const Finding& finding : wanted) carry_out(finding);
    if (observed_.is_on_disk()) os::sync(directory());
  }

 private:
  [[nodiscard]] os::Directory directory() const {
    return {folder_.path(), {S_IRUSR | S_IWUSR, std::nullopt}};
  }
  [[nodiscard]] os::Access access() const {
    return access_like(folder_.status(store_file_name).value());
  }

  void lock() {
    lock_.reset();
    auto file = folder_.open(store_file_name, Use::write);
    if (!file) return;
    lock_out_peers(observed_, *file, "; stop every process that has it open, and try again");
    lock_.emplace(std::move(*file));
  }

  void lock_and_recheck(const std::vector<Finding>& wanted) {
    lock();
    const std::vector<Finding> now = observe::check_store_files(observed_);  // Ordered by file.
    for (const Finding& finding : wanted) {
      const auto first = std::ranges::lower_bound(now, finding.file, {}, &Finding::file);
      const auto last = std::ranges::upper_bound(now, finding.file, {}, &Finding::file);
      if (std::find(first, last, finding) == last) {
        os::fail(Errc::in_use,
                 title_of(folder_) + " has changed since it was checked; check it again");
      }
      // The peers of a store file that has been deleted have no locks that can be seen.
      const Role role = format::role_of(finding.file);
      const auto file = finding.repair == Repair::adopt && role != Role::store
                            ? folder_.open(finding.file)
                            : std::nullopt;
      if (file && os::may_have_writers(*file)) {
        os::fail(Errc::in_use, os::quote(file->path()) +
                                   " may still be open in a process of its old store, or is "
                                   "another user's; stop or chown it, and try again");
      }
    }
  }

  // The name must be free, since a file that an earlier repair has kept may be the only copy.
  [[nodiscard]] std::string backup_name(std::string name) const {
    do {
      name += format::damaged_suffix;
    } while (folder_.status(name));
    return name;
  }

  void set_aside(const std::string& name) const { directory().rename(name, backup_name(name)); }

  static std::vector<std::string> tables_in(const os::Folder& folder) {
    std::vector<std::string> names = folder.names();
    std::erase_if(names,
                  [](const std::string& name) { return format::role_of(name) != Role::table; });
    return names;
  }

  // The further files that belong to this one. Only the root of the strings has any.
  [[nodiscard]] std::vector<std::string> tables_of(const std::string& name) const {
    return name == format::strings_file_name ? tables_in(folder_) : std::vector<std::string>();
  }

  void set_aside_whole(const std::string& name) const {
    set_aside(name);
    for (const std::string& table : tables_of(name)) set_aside(table);
  }

  void replace_store_file() {
    StoreOptions options;
    for (const std::string& name : folder_.names()) {
      const Role role = format::role_of(name);
      const auto status = folder_.status(name);
      if (!status || (role != Role::key && role != Role::strings)) continue;
      options = snapshot::options_for(access_like(*status));
      break;
    }
    if (lock_) set_aside(store_file_name);
    static_cast<void>(Store::open(folder_.path().native(), options));
    lock();
    observed_.refresh();
  }

  // The files of the old store file are now foreign, even if they were not before.
  void add_foreign_files(std::vector<Finding>& wanted) {
    std::erase_if(wanted, [](const Finding& one) { return one.repair == Repair::adopt; });
    for (Finding& finding : observe::check_store_files(observed_)) {
      if (finding.repair == Repair::adopt || finding.repair == Repair::remove)
        wanted.push_back(std::move(finding));
    }
  }

  // The file may hold IDs of the other store's peers, and this store must not draw them again.
  void prepare_adoption() {
    if (std::exchange(is_prepared_, true)) return;
    using format::StoreFile;
    constexpr std::uint64_t far = format::PeerNumber::max / 4;
    if (observe::peek(observed_.front()->peers) < far) {
      put_word(*lock_, offsetof(StoreFile, peers), far + os::random_word() % far);
    }
    // This makes the next peer look for expired keys.
    put_word(*lock_, offsetof(StoreFile, next_deadline), format::deadline_passed);
    if (observed_.is_on_disk()) os::sync(*lock_);
  }

  void adopt(const os::File& file) {
    prepare_adoption();
    os::apply_access(file, access());
    put_word(file, offsetof(format::Identity, store), observed_.front()->identity.store);
    if (observed_.is_on_disk()) os::sync(file);
  }

  void salvage(const std::string& name) {
    const std::vector<std::string> old_tables = tables_of(name);
    const snapshot::StagingDirectory staging(folder_.path());
    snapshot::salvage(observed_, name, staging);
    if (const auto fresh = os::Folder(staging.path()).open(name, Use::write)) {
      adopt(*fresh);
      for (const std::string& table : tables_in(os::Folder(staging.path()))) {
        os::apply_access(os::Folder(staging.path()).open(table, Use::write).value(), access());
        directory().rename(snapshot::StagingDirectory::relative_path(table), table);
      }
      if (observed_.is_on_disk()) os::sync(directory());
      directory().link(name, backup_name(name));
      directory().rename(snapshot::StagingDirectory::relative_path(name), name);  // The commit.
      for (const std::string& table : old_tables) set_aside(table);
    } else {
      set_aside_whole(name);
    }
  }

  void carry_out(const Finding& finding) {
    const std::string& name = finding.file;
    if (name == format::staging_directory_name) return observe::clear_staging_directory(folder_);
    if (name.find('/') != std::string::npos || format::role_of(name) == Role::foreign) return;
    if (finding.repair == Repair::salvage) return salvage(name);
    if (finding.repair == Repair::set_aside) return set_aside_whole(name);
    if (finding.repair == Repair::remove) return folder_.unlink(name);
    if (name == store_file_name) return;
    if (finding.repair != Repair::adopt) return set_file_access(folder_, name, access());
    for (const std::string& table : tables_of(name)) set_file_access(folder_, table, access());
    if (const auto file = folder_.open(name, Use::write)) adopt(*file);
  }

  observe::ObservedStore observed_;
  const os::Folder& folder_;
  std::optional<os::File> lock_;
  bool is_prepared_ = false;
};

// Describes the work that is left in the key. Empty if there is none.
std::string unfinished_work(const KeyView& key) {
  if (key.condition == KeyView::Condition::awaits_recovery) return "awaits recovery";
  if (key.condition == KeyView::Condition::unreadable) return "cannot be read";
  if (key.scheduled != 0) return "has " + std::to_string(key.scheduled) + " scheduled for later";
  for (const GroupView& group : key.groups) {
    if (group.retried_letters != 0) {
      return "has " + std::to_string(group.retried_letters) +
             " retried from the dead letters of group " + os::quote(group.name);
    }
    if (group.lag == 0 && group.pending == 0) continue;
    return "has " + std::to_string(group.lag) + " unread and " + std::to_string(group.pending) +
           " pending in group " + os::quote(group.name);
  }
  if (!key.groups.empty() || key.length == 0) return "";
  return "has a length of " + std::to_string(key.length) +
         (key.type == KeyType::list ? "" : " and no group");
}

void check_finished(const os::Folder& folder, const os::File& store_file) {
  const Observer observer = Observer::open(folder.path().native());
  lock_out_peers(observe::ObservedStore(folder.path()), store_file, "");
  const auto refuse = [&](const std::string& work) {
    os::fail(Errc::in_use, title_of(folder) + " may hold unconsumed work: " + work);
  };
  for (const std::string& file : folder.names()) {
    if (format::role_of(file) == Role::damaged && observe::is_own_file(folder, file))
      refuse("a repair has kept " + os::quote(file));
  }
  std::vector<KeyView> logs = observer.logs(Detail::groups);
  // A companion's work is described as its stream's, if it has one.
  std::ranges::stable_sort(logs, {}, [](const KeyView& key) {
    return format::Companions::named_in(key.name).has_value();
  });
  for (KeyView& key : logs) {
    if (!key.companion_prefix.empty()) key = observer.key(key.name).value_or(key);
    const std::string work = unfinished_work(key);
    if (!work.empty()) refuse(os::quote(key.name) + ' ' + work);
  }
}

}  // namespace

void repair_store(std::string_view name, std::span<const Finding> findings) {
  try {
    Repairer(name).run(findings);
  } catch (const observe::Damage& damage) {
    os::fail(Errc::corrupt, "a file changed during its repair: " + damage.fault);
  } catch (const observe::Overtaken&) {
    os::fail(Errc::in_use, "a file was replaced during its repair; check the store again");
  }
}

// The store file goes last, so that a removal which is cut short can be made again.
std::vector<std::string> remove_store(std::string_view name, RemoveIf only_if) {
  const os::Folder folder(os::store_path(name));
  const auto store = observe::is_own_file(folder, store_file_name)
                         ? folder.open(store_file_name, Use::write)
                         : std::nullopt;
  if (!store) {
    os::fail(Errc::foreign_file,
             os::quote(folder.path().native()) +
                 " is not a store, or has lost its file \"store\"; nothing was removed");
  }
  if (only_if == RemoveIf::finished) check_finished(folder, *store);
  for (const std::string& file : folder.names()) {
    if (file != store_file_name && observe::is_own_file(folder, file)) folder.unlink(file);
  }
  observe::clear_staging_directory(folder);
  folder.unlink(store_file_name);
  std::vector<std::string> left = folder.names();
  std::ranges::sort(left);
  if (left.empty()) folder.remove();
  return left;
}

// The store file goes first, since new files copy its mode and group. A socket stays private.
void set_store_access(std::string_view name, const StoreOptions& options) {
  const os::Access access = os::access_for(options);
  const observe::ObservedStore observed(os::store_path(name));
  const os::Folder& folder = observed.folder();
  std::vector<std::string> files = folder.names();
  files.insert(files.begin(), store_file_name);
  for (const std::string& file : files) {
    if (observe::is_own_file(folder, file) && format::role_of(file) != Role::socket)
      set_file_access(folder, file, access);
  }
  os::apply_access(folder.file(), {os::directory_mode(access.mode), access.group});
}

}  // namespace shmq
