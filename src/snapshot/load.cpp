// Checking and loading a snapshot. A load reads the file twice: first to check it, and then to
// stage all streams and lists, move them into the store, and set the strings.
#include <shmq/snapshot.hpp>

#include <set>

#include "format/companions.hpp"
#include "keys/changes.hpp"
#include "keys/timers.hpp"
#include "os/random.hpp"
#include "os/user_file.hpp"
#include "snapshot/builder.hpp"
#include "snapshot/file.hpp"

namespace shmq {
namespace snapshot {
namespace {

using format::Companions;
using Phase = SnapshotProgress::Phase;

// The name and the deadline of the key that this record begins, if it begins one.
std::optional<LogKey> key_begun_by(const Record& record) {
  if (const auto* it = std::get_if<StringKey>(&record)) return LogKey{it->name, it->deadline};
  if (const auto* it = std::get_if<ListKey>(&record)) return it->key;
  if (const auto* it = std::get_if<StreamKey>(&record)) return it->key;
  return std::nullopt;
}

bool has_expired(const LogKey& key) { return keys::is_past(key.deadline, os::wall_ms()); }

// Whether the name is a key's. Unlike Keys::exists(), it causes no event.
bool is_taken(keys::Keyspace& keyspace, Bytes name) {
  if (keys::FoundString(keyspace, name)) return true;
  const auto log = keys::open_key_log(keyspace, name);
  return log && keys::exists(*log);
}

[[noreturn]] void fail_store_removed() {
  os::fail(Errc::removed, "the store's files were removed during the load");
}

// A store has one staging directory, so it allows one load at a time.
std::unique_ptr<os::ByteLock> take_loader_lock(const os::Directory& store) {
  const auto status = os::Folder(store.path()).status(format::store_file_name);
  if (!status) fail_store_removed();
  auto lock =
      os::ByteLock::try_take(store, format::store_file_name, status->inode, format::loader_byte)
          .lock;
  if (!lock) {
    os::fail(Errc::in_use,
             "another snapshot is being loaded into " + store.label() + "; wait for it");
  }
  return lock;
}

class Conflicts {
 public:
  void add(Bytes name) {
    if (count_++ == 0) first_ = name;
  }

  void refuse_any(const std::string& before, const char* after) const {
    if (count_ == 0) return;
    throw Error(std::make_error_code(std::errc::file_exists),
                before + " the key " + os::quote(first_) +
                    (count_ > 1 ? " and " + std::to_string(count_ - 1) + " more" : "") + after);
  }

 private:
  std::uint64_t count_ = 0;
  std::string first_;
};

void check_before_load(const std::filesystem::path& store, const os::File& file,
                       const SnapshotOptions& options) {
  RecordReader reader(file, options, Phase::checking);
  std::optional<detail::StoreState> existing;
  if (!options.replace && os::path_exists(store / format::store_file_name)) {
    existing.emplace(store, os::access_for(options.store));
  }
  Conflicts conflicts;
  while (const auto record = reader.next()) {
    const auto key = existing ? key_begun_by(*record) : std::nullopt;
    if (key && !has_expired(*key) && !Companions::named_in(key->name) &&
        is_taken(existing->keyspace, key->name))
      conflicts.add(key->name);
  }
  conflicts.refuse_any("nothing was loaded, since the store " + os::quote(store.native()) + " has",
                       " already");
}

class Loader {
 public:
  Loader(const std::filesystem::path& store, const SnapshotOptions& options)
      : options_(options),
        keys_(Store::open(store.native(), options.store).keys()),
        state_(store, os::access_for(options.store)),
        lock_(take_loader_lock(state_.peer.directory())),
        staging_(state_.peer.directory().path()),
        // With the store's own access, so that whoever may load can clear up after a death.
        builder_(staging_, state_.peer.access()) {}

  SnapshotSummary run(const os::File& file) {
    RecordReader reader(file, options_, Phase::loading);
    std::uint64_t expired = 0;
    bool skips = false;
    while (const auto record = reader.next()) {
      if (const auto key = key_begun_by(*record)) {
        skips = has_expired(*key);
        if (skips) ++expired;
      }
      if (!skips) std::visit([this](const auto& one) { load(one); }, *record);
    }
    commit_logs();
    // Key events are turned on last, so that the load itself causes none.
    if (!events_.empty() && (options_.replace || keys_.events().empty())) keys_.set_events(events_);
    keys::sync_with_mark(state_.keyspace.strings);
    // The builder has synced the logs themselves.
    keys::sync_now(state_.peer, state_.peer.directory());
    conflicts_.refuse_any("another process made", " during the load; all the others were loaded");
    SnapshotSummary summary = reader.summary();
    summary.expired = expired;
    return summary;
  }

 private:
  void load(const Opening& opening) { events_ = opening.events; }
  void load(const Closing& /*closing*/) {}
  template <class PartOfLog>
  void load(const PartOfLog& part) {
    builder_.add(part);
  }

  // The store may still have the stream that was saved, under another name. So the loaded one and
  // its companions get another tag.
  void load(const SavedCompanions& saved) { builder_.add(SavedCompanions{saved.word ^ retag_}); }
  void load(StreamKey stream) {
    std::string name(stream.key.name);
    if (const auto saved = Companions::named_in(name))
      name.replace(0, saved->prefix().size(), Companions{saved->word ^ retag_}.prefix());
    stream.key.name = name;
    builder_.add(stream);
  }

  void load(const StringKey& string) {
    commit_logs();
    const keys::Assignment request{.only_if = options_.replace ? SetIf::always : SetIf::absent,
                                   .deadline = string.deadline,
                                   .is_synced_by_policy = false};
    if (!keys::assign(state_.keyspace, {string.name, string.value}, request).stored)
      conflicts_.add(string.name);
  }

  void commit_logs() {
    const auto hand_over = [this](format::StreamHeader& header) {
      header.admission.store(format::Admission::undecided, relaxed);
      header.identity.store = state_.peer.store_id();
      header.durability.session.store(state_.peer.session(), relaxed);
    };
    std::vector<Builder::StagedLog> logs = builder_.finish(hand_over);
    // Companions follow their stream, and only if that is loaded, or nothing would delete them.
    std::ranges::stable_sort(logs, {}, [](const Builder::StagedLog& staged) {
      return Companions::named_in(staged.name).has_value();
    });
    std::set<std::uint64_t> tags;
    for (const Builder::StagedLog& staged : logs) {
      const auto owner = Companions::named_in(staged.name);
      if (owner && !tags.contains(owner->tag())) continue;
      if (!move_in(staged)) {
        conflicts_.add(staged.name);
      } else {
        tags.insert(staged.companions.tag());
      }
    }
  }

  // False if another key has the name.
  bool move_in(const Builder::StagedLog& staged) {
    keys::Keyspace& keyspace = state_.keyspace;
    const std::string file_name = format::log_file_name(FileKind::stream, staged.name);
    do {
      if (!builder_.keyspace().peer.directory().open(file_name)) fail_store_removed();
      if (options_.replace) keys_.remove(staged.name);
      const auto log = keys::open_key_log(keyspace, staged.name);
      const bool is_free =
          !keys::FoundString(keyspace, staged.name) && (!log || keys::destroy_if_no_key(*log));
      if (!is_free && !options_.replace) return false;
    } while (!rename_in(staged, file_name));
    // Opening the log confirms its name, unless a string has taken the name first.
    return keys::open_key_log(keyspace, staged.name) || !keys::FoundString(keyspace, staged.name);
  }

  bool rename_in(const Builder::StagedLog& staged, const std::string& file_name) {
    const keys::PendingTimer timer(state_.keyspace, staged.name, staged.deadline);
    return state_.peer.directory().rename_if_free(StagingDirectory::relative_path(file_name),
                                                  file_name);  // The commit.
  }

  const SnapshotOptions& options_;
  Keys keys_;
  detail::StoreState state_;
  std::unique_ptr<os::ByteLock> lock_;
  StagingDirectory staging_;
  Builder builder_;
  std::uint64_t retag_ = os::random_word() & Companions::CopyBits::put(Companions::CopyBits::max);
  std::string events_;
  Conflicts conflicts_;
};

}  // namespace
}  // namespace snapshot

SnapshotSummary check_snapshot(const std::filesystem::path& file, const SnapshotOptions& options) {
  const os::File opened = os::open_to_read(file);
  snapshot::RecordReader reader(opened, options, SnapshotProgress::Phase::checking);
  while (reader.next()) {
  }
  return reader.summary();
}

SnapshotSummary load_snapshot(std::string_view store, const std::filesystem::path& file,
                              const SnapshotOptions& options) {
  const std::filesystem::path path = os::store_path(store);
  const os::File opened = os::open_to_read(file);
  snapshot::check_before_load(path, opened, options);
  return snapshot::Loader(path, options).run(opened);
}

}  // namespace shmq
