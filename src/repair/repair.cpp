// Repairs. A lock on the whole store file proves that no peer is attached, and keeps out new ones
// and whoever would begin a session. A salvage commits by renaming the new file over the old, and
// an adoption by writing the store's identity into the file; dying before either leaves the fault
// to be found again.
#include <sys/stat.h>

#include <shmq/maintenance.hpp>

#include "observe/check.hpp"
#include "os/directory.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"
#include "repair/salvage.hpp"

namespace shmq {
namespace {

using format::Role;
using format::store_file_name;
using Repair = Finding::Repair;
using Use = os::Folder::Use;

void put_word(const os::File& file, std::size_t offset, std::uint64_t word) {
  file.write_at(offset, std::as_bytes(std::span(&word, 1)));
}

class Repairer {
 public:
  explicit Repairer(std::string_view name)
      : observed_(os::store_path(name)), folder_(observed_.folder()) {
    if (const unsigned owner = folder_.file().status().owner; owner != os::user_id()) {
      os::fail(Errc::permission_denied,
               "only its owner, uid " + std::to_string(owner) + ", may repair " + title());
    }
  }

  void run(std::span<const Finding> findings) {
    std::vector<Finding> wanted;
    std::ranges::copy_if(findings, std::back_inserter(wanted),
                         [](const Finding& one) { return one.repair != Repair::none; });
    const auto is_drastic = [](const Finding& one) { return one.repair != Repair::set_mode; };
    if (std::ranges::any_of(wanted, is_drastic)) take_store(wanted);
    const auto of_store = std::ranges::find_if(wanted, [](const Finding& one) {
      return one.file == format::store_file_name && one.repair == Repair::adopt;
    });
    if (of_store != wanted.end()) {
      replace_store_file();
      add_orphans(wanted);
    }
    if (observed_.store_error()) throw Error(*observed_.store_error());

    // A file is salvaged first, since what it needs depends on the store that it was made in.
    std::ranges::stable_sort(wanted, std::greater(), &Finding::repair);
    for (const Finding& finding : wanted) carry_out(finding);
    if (observed_.is_on_disk()) os::sync(directory());
  }

 private:
  [[nodiscard]] std::string title() const {
    return "the store " + os::quote(folder_.path().native());
  }
  [[nodiscard]] os::Directory directory() const {
    return {folder_.path(), {S_IRUSR | S_IWUSR, std::nullopt}};
  }
  [[nodiscard]] std::filesystem::path workshop() const {
    return folder_.path() / format::staging_directory_name;
  }

  [[nodiscard]] os::Access access_of(const os::FileStatus& status) const {
    const unsigned mode = (status.mode & DEFFILEMODE) | S_IRUSR | S_IWUSR;
    return {mode, (mode & S_IRWXG) != 0 ? std::optional(status.group) : std::nullopt};
  }
  [[nodiscard]] os::Access access() const {
    return access_of(folder_.status(format::store_file_name).value());
  }

  void lock() {
    lock_.reset();
    auto file = folder_.open(format::store_file_name, Use::write);
    if (!file) return;
    if (!os::try_lock_all(*file)) {
      const auto peers = observed_.peers();
      os::fail(Errc::in_use,
               title() + " is in use" +
                   (peers.empty()
                        ? ""
                        : " by process " + std::to_string(observe::process_of(peers.front()))) +
                   "; stop every process that has it open, and try again");
    }
    lock_.emplace(std::move(*file));
  }

  void take_store(const std::vector<Finding>& wanted) {
    lock();
    std::multimap<std::string, Finding> now;
    for (Finding& finding : observe::check_store_files(observed_))
      now.emplace(finding.file, finding);
    for (const Finding& finding : wanted) {
      const auto [first, last] = now.equal_range(finding.file);
      if (std::none_of(first, last, [&](const auto& entry) { return entry.second == finding; })) {
        os::fail(Errc::in_use, title() + " has changed since it was checked; check it again");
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

  // What an earlier repair has kept may be the only copy.
  [[nodiscard]] std::string name_to_keep(std::string name) const {
    do {
      name += format::damaged_suffix;
    } while (folder_.status(name));
    return name;
  }

  void set_aside(const std::string& name) const { directory().rename(name, name_to_keep(name)); }

  void replace_store_file() {
    StoreOptions options;
    for (const std::string& name : folder_.names()) {
      const Role role = format::role_of(name);
      const auto status = folder_.status(name);
      if (!status || (role != Role::key && role != Role::strings)) continue;
      const os::Access like = access_of(*status);
      options.mode = like.mode;
      if (like.group) options.group = std::to_string(*like.group);
      break;
    }
    if (lock_) set_aside(format::store_file_name);
    static_cast<void>(Store::open(folder_.path().native(), options));
    lock();
    observed_.refresh();
  }

  // The files of the old store file are now foreign, even if they were not before.
  void add_orphans(std::vector<Finding>& wanted) {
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
    // So that the next writer rebuilds the strings' index, and looks for keys that have expired.
    put_word(*lock_, offsetof(StoreFile, strings_writer), format::dead_peer);
    put_word(*lock_, offsetof(StoreFile, next_deadline), format::deadline_passed);
    if (observed_.is_on_disk()) os::sync(*lock_);
  }

  void adopt(const os::File& file) {
    prepare_adoption();
    os::apply_access(file, access());
    put_word(file, offsetof(format::Identity, store), observed_.front()->identity.store);
    if (observed_.is_on_disk()) os::sync(file);
  }

  void clear_staging_directory() const { observe::clear_staging_directory(folder_); }

  void salvage(const std::string& name) {
    clear_staging_directory();
    try {
      repair::salvage(observed_, name,
                      Store::open(workshop().native(), {.sync = SyncPolicy::never()}));
    } catch (...) {
      os::best_effort([&] { clear_staging_directory(); });
      throw;
    }
    if (const auto fresh = os::Folder(workshop()).open(name, Use::write)) {
      adopt(*fresh);
      directory().link(name, name_to_keep(name));
      directory().rename(std::string(format::staging_directory_name) + '/' + name,
                         name);  // The commit.
    } else {
      set_aside(name);
    }
    clear_staging_directory();
  }

  void carry_out(const Finding& finding) {
    const std::string& name = finding.file;
    if (name == format::staging_directory_name) return clear_staging_directory();
    if (name.find('/') != std::string::npos || format::role_of(name) == Role::foreign) return;
    if (finding.repair == Repair::salvage) return salvage(name);
    if (finding.repair == Repair::set_aside) return set_aside(name);
    if (finding.repair == Repair::remove) return folder_.unlink(name);
    if (name == format::store_file_name) return;
    const bool adopts = finding.repair == Repair::adopt;
    const auto file = format::role_of(name) == Role::doorbell
                          ? folder_.open_fifo(name)
                          : folder_.open(name, adopts ? Use::write : Use::read);
    if (file && adopts) adopt(*file);
    if (file && !adopts) os::apply_access(*file, access());
  }

  observe::ObservedStore observed_;
  const os::Folder& folder_;
  std::optional<os::File> lock_;
  bool is_prepared_ = false;
};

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

}  // namespace shmq
