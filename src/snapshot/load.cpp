// Checking and loading a snapshot. A load reads the file twice: first only to check it, and then to
// build all streams and lists in the Workshop, deliver them, and set the strings.
#include <shmq/snapshot.hpp>

#include "keys/changes.hpp"
#include "keys/recovery.hpp"
#include "keys/sync.hpp"
#include "observe/observed_store.hpp"
#include "os/failure.hpp"
#include "os/user_file.hpp"
#include "snapshot/load_logs.hpp"
#include "snapshot/reader.hpp"
#include "snapshot/workshop.hpp"

namespace shmq {
namespace snapshot {
namespace {

using Phase = SnapshotProgress::Phase;

struct KeyHead {
  Bytes name;
  Number deadline = 0;

  [[nodiscard]] bool has_expired() const { return keys::is_past(deadline, os::wall_ms()); }
};

std::optional<KeyHead> key_begun_by(const Record& record) {
  if (const auto* it = std::get_if<StringKey>(&record)) return KeyHead{it->name, it->deadline};
  if (const auto* it = std::get_if<ListKey>(&record))
    return KeyHead{it->key.name, it->key.deadline};
  if (const auto* it = std::get_if<StreamKey>(&record)) {
    return KeyHead{it->key.name, it->key.deadline};
  }
  return std::nullopt;
}

class Clashes {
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
  Clashes clashes;
  while (const auto record = reader.next()) {
    const auto key = existing ? key_begun_by(*record) : std::nullopt;
    if (key && !key->has_expired() && is_taken(existing->keyspace, key->name))
      clashes.add(key->name);
  }
  clashes.refuse_any("nothing was loaded, since the store " + os::quote(store.native()) + " has",
                     " already");
}

class Loader {
 public:
  Loader(const std::filesystem::path& store, const SnapshotOptions& options)
      : options_(options),
        keys_(Store::open(store.native(), options.store).keys()),
        state_(store, os::access_for(options.store)),
        workshop_(state_) {}

  SnapshotSummary run(const os::File& file) {
    RecordReader reader(file, options_, Phase::loading);
    std::uint64_t expired = 0;
    bool skips = false;
    while (const auto record = reader.next()) {
      if (const auto key = key_begun_by(*record)) {
        end_key();
        skips = key->has_expired();
        if (skips) ++expired;
      }
      if (!skips) std::visit([this](const auto& one) { load(one); }, *record);
    }
    end_key();
    deliver_logs();
    // Last, so that the load itself causes none.
    if (!events_.empty() && (options_.replace || keys_.events().empty())) keys_.set_events(events_);
    keys::sync_with_mark(state_.keyspace.strings);
    keys::sync_names(state_.peer);  // The logs themselves were synced in the workshop.
    clashes_.refuse_any("another process made", " during the load; all the others were loaded");
    SnapshotSummary summary = reader.summary();
    summary.expired = expired;
    return summary;
  }

 private:
  void load(const Opening& opening) { events_ = opening.events; }
  void load(const Closing& /*closing*/) {}

  void load(const StreamKey& stream) {
    workshop_.expect(stream.key, static_cast<Policy>(stream.policy), stream.policy_chosen);
    stream_.emplace(workshop_.peer(), stream);
  }
  template <class PartOfStream>
  void load(const PartOfStream& part) {
    stream_->add(part);
  }

  void load(const ListKey& list) {
    workshop_.expect(list.key);
    list_.emplace(workshop_.store(), list);
  }
  void load(const SavedElement& element) { list_->add(element); }

  void load(const StringKey& string) {
    deliver_logs();
    const keys::Assignment request{.name = string.name,
                                   .value = string.value,
                                   .only_if = options_.replace ? SetIf::always : SetIf::absent,
                                   .deadline = string.deadline};
    if (!keys::assign_unsynced(state_.keyspace, request).stored) clashes_.add(string.name);
  }

  void end_key() {
    if (stream_) stream_->finish();
    stream_.reset();
    list_.reset();
  }

  void deliver_logs() {
    for (const std::string& name : workshop_.deliver(options_.replace ? &keys_ : nullptr)) {
      clashes_.add(name);
    }
  }

  const SnapshotOptions& options_;
  Keys keys_;
  detail::StoreState state_;
  Workshop workshop_;
  std::optional<StreamLoader> stream_;
  std::optional<ListLoader> list_;
  std::string events_;
  Clashes clashes_;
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
