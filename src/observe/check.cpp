#include "observe/check.hpp"

#include <sys/stat.h>

#include "observe/audit.hpp"
#include "observe/key_view.hpp"
#include "observe/room.hpp"
#include "observe/strings.hpp"
#include "os/cgroup.hpp"
#include "os/clock.hpp"
#include "os/directory.hpp"
#include "os/failure.hpp"

namespace shmq::observe {
namespace {

using Repair = Finding::Repair;
using Severity = Finding::Severity;

std::string counted(std::uint64_t count, const char* one, const char* many) {
  return std::to_string(count) + ' ' + (count == 1 ? one : many);
}

std::string mebibytes(std::uint64_t bytes) { return std::to_string(bytes >> 20) + " MiB"; }

std::string octal(unsigned mode) {
  return {static_cast<char>('0' + (mode >> 6 & 7)), static_cast<char>('0' + (mode >> 3 & 7)),
          static_cast<char>('0' + (mode & 7))};
}

void add_clause(std::string& text, const std::string& clause) {
  text += text.empty() ? clause : "; " + clause;
}

constexpr const char* adopt_keys = "a repair makes a new one, which adopts the keys";

// Whether neither the content nor the mode of such a file is checked. A socket is private even in
// a shared store, and so is a file that is just being made.
bool is_unchecked(Role role) {
  return role == Role::foreign || role == Role::damaged || role == Role::socket ||
         is_temporary(role);
}

std::string describe_loss(const LogFile& log, const Audit& audit) {
  std::string loss;
  const char* const one = log.is_list() ? "element" : "entry";
  const char* const many = log.is_list() ? "elements" : "entries";
  if (audit.lost != 0) add_clause(loss, counted(audit.lost, one, many));
  if (audit.segments_are_lost)
    add_clause(loss, std::string("the ") + many + " of each unreadable segment");
  if (audit.more_is_lost)
    add_clause(loss, std::string("any ") + many + " after " + to_string(audit.last_id));
  if (audit.lost_groups != 0) add_clause(loss, counted(audit.lost_groups, "group", "groups"));
  for (const GroupRescue& group : audit.groups) {
    if (group.next >= group.image.cursor.next) continue;
    add_clause(loss, "the place of group " + os::quote(group.image.name) +
                         ", which gets entries again from its first unacknowledged one");
  }
  if (audit.settings_are_lost) add_clause(loss, "its capacity and policy");
  if (peek(log.header().tokens.last_segment) != 0)
    add_clause(loss, "its memory of idempotent adds");
  return loss;
}

class Checker {
 public:
  explicit Checker(ObservedStore& observed)
      : observed_(observed),
        folder_(observed.folder()),
        store_(folder_.status(format::store_file_name)) {}

  std::vector<Finding> run() {
    std::vector<std::string> names = folder_.names();
    std::ranges::sort(names);
    if (observed_.store_error()) add_store_error(*observed_.store_error());
    for (const std::string& name : names) check_file(name);
    if (unrecovered_ != 0 || (observed_.awaits_recovery() && observed_.front() != nullptr)) {
      add(Severity::note,
          "after a reboot or a new mount, the store has " + counted(unrecovered_, "key", "keys") +
              " awaiting recovery",
          "none is needed; the next process to open each key recovers it");
    }
    if (observed_.front() != nullptr && observed_.front()->identity.version < format::version) {
      add(Severity::note,
          "the store has an older format; the first process to open it will upgrade it, after "
          "which older versions of shmq refuse it",
          "to be able to go back, first save a snapshot with the old version");
    }
    check_background_failures();
    check_surroundings();
    std::ranges::stable_sort(findings_, {}, &Finding::file);
    return std::move(findings_);
  }

 private:
  void add_store_error(const Error& error) {
    Finding finding{.file = format::store_file_name, .problem = error.what()};
    if (error.code() == Errc::removed || error.code() == Errc::corrupt ||
        (error.code() == Errc::foreign_file && store_ && S_ISREG(store_->mode))) {
      finding.problem = error.code() == Errc::removed ? "it is missing" : "it is damaged";
      finding.remedy = adopt_keys;
      finding.repair = Repair::adopt;
    }
    findings_.push_back(std::move(finding));
  }

  void check_file(const std::string& name) {
    const Role role = role_of(name);
    const bool is_transient =
        role == Role::subscribers || role == Role::inbox || role == Role::journal;
    const std::size_t before = findings_.size();
    const auto unusable = [&](const std::string& problem) {
      findings_.resize(before);
      if (role == Role::store) {
        add_fault(name, problem, adopt_keys, Repair::adopt);
      } else if (is_transient && is_own_file(folder_, name)) {
        add_fault(name, problem, "stop the subscribers; a repair removes it", Repair::remove);
      } else {
        add_fault(name, problem, "restore it from a copy; a repair sets it aside",
                  Repair::set_aside, "all that it holds");
      }
    };
    try {
      if (is_transient && observed_.awaits_recovery()) return;
      persistently([&] {
        findings_.resize(before);
        check_content(name, role);
      });
      check_mode(name, role);
    } catch (const Damage& damage) {
      unusable(damage.fault);
    } catch (const Error& error) {
      const auto status = error.code() == Errc::foreign_file ? folder_.status(name) : std::nullopt;
      if (status && S_ISREG(status->mode))
        return unusable("it does not begin as shmq's files of that name do");
      findings_.push_back({.file = name, .problem = error.what()});
    }
  }

  void check_content(const std::string& name, Role role) {
    if (name == format::staging_directory_name) {
      findings_.push_back({Severity::warning, name,
                           "a repair or the loading of a snapshot was cut short, or is under way",
                           "the next of either removes it", Repair::remove});
    } else if (role == Role::foreign) {
      findings_.push_back(
          {Severity::note, name, "it is not shmq's", "none is needed; shmq leaves it alone"});
    } else if (role == Role::damaged) {
      findings_.push_back({Severity::note, name, "a repair has kept this damaged file",
                           "delete it once it is not wanted"});
    }
    // A table is checked with its root.
    if (is_unchecked(role) || role == Role::doorbell || role == Role::table) return;
    if (role == Role::store) return check_store_file();
    auto file = folder_.open(name);
    if (!file) return;
    if (role == Role::key || role == Role::inbox) return check_log(name, role, std::move(*file));
    if (role == Role::strings) return check_strings(*file);
    const FileKind kind = role == Role::journal ? FileKind::journal : FileKind::subscribers;
    require_own(format::check_identity(*file, kind, 0));
    if (role == Role::subscribers) static_cast<void>(observed_.count_subscribers());
  }

  void require_own(const format::Identity& identity) const {
    if (!observed_.owns(identity)) throw Damage{"it was made in another store"};
  }

  void check_store_file() {
    const format::StoreFile* const front = observed_.front();
    if (front == nullptr || observed_.awaits_recovery()) return;
    require_sound(format::check_doorbell_limit(peek(front->doorbell_limit), store_->size));
    require(!observed_.is_on_disk() || peek(front->durability.session) != 0, "it has no session");
    require(peek(front->peers) < format::PeerNumber::max, "its count of peers is impossible");
  }

  void check_adopted(const std::string& name, const format::Identity& identity) {
    if (observed_.owns(identity)) return;
    const auto& error = observed_.store_error();
    if (error &&
        (error->code() == Errc::permission_denied || error->code() == Errc::version_mismatch))
      return;
    add_fault(name, "it was made under another file \"store\"",
              "move it back beside that; or a repair adopts it", Repair::adopt);
  }

  void note_failed_sync(const std::string& name) {
    add_fault(name, "a sync to the disk has failed",
              "copy the data to another disk, repair this one, and reboot");
  }

  void check_log(const std::string& name, Role role, os::File file) {
    LogFile log(std::move(file), role == Role::key ? FileKind::stream : FileKind::inbox);
    if (log.is_alias(folder_, name)) return;
    if (const std::string proper = format::log_file_name(log.header().identity.kind, log.name());
        proper != name) {
      add_fault(name, "it holds " + os::quote(log.name()) + ", so it has been renamed or copied",
                "rename it to " + proper + ", or move it away");
      return;
    }
    if (role == Role::inbox) require_own(log.header().identity);
    check_adopted(name, log.header().identity);
    if (log.is_void()) return;
    const Audit audit = audit_log(observed_, log);
    if (log.file().status().links == 0) return;
    const bool is_unrecovered = observed_.awaits_recovery(log.header());
    if (peek(log.header().durability.whole.clock.failed) != 0 && !is_unrecovered)
      note_failed_sync(name);
    if (audit.faults.empty()) {
      if (is_unrecovered && observed_.owns(log.header().identity)) ++unrecovered_;
      growth_ += log.capacity() - std::min(log.capacity(), log.file().status().memory);
      return;
    }
    constexpr std::size_t most_shown = 3;
    std::string problem;
    for (std::size_t index = 0; index < std::min(most_shown, audit.faults.size()); ++index)
      add_clause(problem, audit.faults[index]);
    if (audit.faults.size() > most_shown)
      add_clause(problem, "and " + std::to_string(audit.faults.size() - most_shown) + " more");
    if (role == Role::inbox) throw Damage{problem};
    add_fault(name, problem,
              "restore it from a copy; or a repair saves " +
                  (log.is_list() ? counted(audit.good, "element", "elements")
                                 : counted(audit.good, "entry", "entries")),
              Repair::salvage, describe_loss(log, audit));
  }

  void check_strings(const os::File& file) {
    std::uint64_t strings = 0;
    const StringsReport image =
        read_strings(observed_, file, Depth::verify, [&](const format::KeyContent& record) {
          strings += record.kind == format::KeyRecordKind::string ? 1 : 0;
        });
    check_adopted(format::strings_file_name, format::check_identity(file, FileKind::strings, 0));
    if (!observed_.awaits_recovery() && !observed_.store_error() &&
        peek(observed_.front()->keys.strings.clock.failed) != 0) {
      note_failed_sync(format::strings_file_name);
    }
    if (image.fault.empty()) return;
    add_fault(format::strings_file_name, image.fault,
              "restore it from a copy; or a repair saves " + counted(strings, "string", "strings"),
              Repair::salvage,
              image.lost_bytes == 0
                  ? ""
                  : "the changes in " + std::to_string(image.lost_bytes) +
                        " bytes of records, so a string may be missing or have an older value");
  }

  // A file whose mode or group differs from the store file's shuts users out, or lets others in.
  void check_mode(const std::string& name, Role role) {
    if (is_unchecked(role)) return;
    const auto status = folder_.status(name);
    if (!status || !store_ || observed_.store_error()) return;
    if (role == Role::table && status->size == 0) return;  // It is just being made.
    const unsigned mode = status->mode & DEFFILEMODE;
    const unsigned wanted = store_->mode & DEFFILEMODE;
    if (role == Role::doorbell && mode == (S_IRUSR | S_IWUSR)) return;  // A new FIFO's mode.
    if (mode != wanted || ((wanted & S_IRWXG) != 0 && status->group != store_->group)) {
      add_fault(name,
                "it has mode " + octal(mode) + " and group " + std::to_string(status->group) +
                    ", and the store " + octal(wanted) + " and " + std::to_string(store_->group),
                "a repair gives it the store's", Repair::set_mode);
    }
  }

  void add(Severity severity, std::string problem, std::string remedy) {
    findings_.push_back({severity, "", std::move(problem), std::move(remedy)});
  }

  void add_fault(const std::string& file, const std::string& problem, const std::string& remedy,
                 Repair repair = Repair::none, const std::string& loss = {}) {
    findings_.push_back({Severity::fault, file, problem, remedy, repair, loss});
  }

  void check_background_failures() {
    const auto* const front = observed_.front();
    const std::uint64_t count = front != nullptr ? peek(front->failures.count) : 0;
    if (count == 0) return;
    const std::uint64_t last = peek(front->failures.last);
    const std::error_category& category =
        format::FailureIsErrno::get(last) != 0 ? std::generic_category() : error_category();
    const std::uint64_t now_ms = os::wall_ms();
    const std::uint64_t minutes =
        (now_ms - std::min(now_ms, format::FailureMs::get(last))) / 60'000;
    add(minutes < 60 ? Severity::warning : Severity::note,
        "background work, such as a key event, a wake-up or freeing memory, has failed " +
            counted(count, "time", "times") + "; the last cause, " +
            counted(minutes, "minute", "minutes") +
            " ago: " + category.message(static_cast<int>(format::FailureCode::get(last))),
        "remove that cause; later calls repeat the work, except that a key event is lost");
  }

  void check_surroundings() {
    const os::FileStatus directory = folder_.file().status();
    const unsigned mode = store_ ? store_->mode & DEFFILEMODE : S_IRUSR | S_IWUSR;
    const unsigned needed = os::directory_mode(mode) & ACCESSPERMS;
    if ((mode & S_IWUSR) == 0 || (directory.mode & needed) != needed) {
      add(Severity::fault,
          "the directory's mode " + octal(directory.mode) + " and the files' " + octal(mode) +
              " shut out some of the store's users",
          "set the store's mode again");
    } else if ((directory.mode & ~needed & (S_IWGRP | S_IWOTH)) != 0) {
      add(Severity::warning,
          "the directory's mode " + octal(directory.mode) +
              " lets users who may not write the files replace them",
          "set the store's mode again");
    } else if ((mode & S_IWOTH) != 0) {
      add(Severity::warning, "every user may change the store",
          "share it with a group instead, by mode 660");
    }
    check_space();
    if (folder_.path().native().starts_with("/dev/shm/") &&
        os::logout_removes_ipc(directory.owner)) {
      add(Severity::warning,
          "systemd will delete the store when uid " + std::to_string(directory.owner) + " logs out",
          "set RemoveIPC=no in logind.conf, run loginctl enable-linger, or use a system user");
    }
  }

  // Consumed history is recycled when the file system is full, but not at a cgroup's limit.
  void check_space() {
    constexpr std::uint64_t least_space = std::uint64_t{256} << 10;
    const std::uint64_t free = observed_.free_bytes();
    const std::uint64_t available =
        free >= std::max(least_space, growth_)
            ? free
            : available_bytes(observed_, describe_log_files(observed_, Detail::groups));
    const std::string remedy = observed_.is_on_disk()
                                   ? "free some of the disk, or lower the capacities"
                                   : "lower the capacities, or enlarge it: mount -o "
                                     "remount,size=SIZE, or Docker's --shm-size";
    if (available < least_space) {
      add(Severity::fault, "the file system is full", remedy);
    } else if (growth_ > free) {
      add(Severity::warning,
          "the capacities allow " + mebibytes(growth_ + available - free) +
              " more of unconsumed entries, and the file system has room for " +
              mebibytes(available) + ", counting " + mebibytes(available - free) +
              " of consumed history that would give way",
          remedy);
    }
    if (const auto left = observed_.is_on_disk() ? std::nullopt : os::memory_left();
        left && growth_ > *left && *left < free) {
      add(Severity::warning,
          "the keys may grow by " + mebibytes(growth_) +
              ", and this cgroup's memory limit leaves " + mebibytes(*left) +
              "; past it, the kernel kills a process",
          "lower the capacities, or raise the limit: Docker's --memory, or systemd's MemoryMax");
    }
  }

  ObservedStore& observed_;
  const os::Folder& folder_;
  std::optional<os::FileStatus> store_;
  std::vector<Finding> findings_;
  std::uint64_t unrecovered_ = 0;
  std::uint64_t growth_ = 0;
};

}  // namespace

std::vector<Finding> check_store_files(ObservedStore& observed) {
  observed.refresh();
  return Checker(observed).run();
}

}  // namespace shmq::observe
