// Saving a store: its streams and lists one by one, and then its strings. The commit is the naming
// of the file.
#include <shmq/snapshot.hpp>

#include <map>

#include "api/state.hpp"
#include "keys/listing.hpp"
#include "observe/site.hpp"
#include "os/failure.hpp"
#include "snapshot/save_logs.hpp"

namespace shmq {
namespace snapshot {
namespace {

class Saver {
 public:
  Saver(const std::filesystem::path& store, const std::filesystem::path& file,
        const SnapshotOptions& options)
      : options_(options),
        site_(store),
        store_(store, os::access_for(options.store)),
        file_(file, options.replace ? os::NewFile::IfTaken::replace : os::NewFile::IfTaken::refuse),
        out_(file_, [this] { report(); }) {}

  SnapshotSummary run() {
    out_.put(Opening{os::wall_ms(), store_.space.events.letters()});
    const std::uint64_t strings_bytes = memory_of(observe::strings_name);
    total_ = strings_bytes;
    // Listing again finds a key that was renamed before its turn. Others may make keys for ever.
    constexpr int listings = 4;
    for (int listing = 0; listing < listings && save_new_logs(); ++listing) {
    }
    begin_part(strings_bytes);
    save_strings();
    store_.peer.check_present();  // Else keys may have gone missing with it.
    begin_part(0);
    report();
    return out_.finish();
  }

 private:
  [[nodiscard]] std::uint64_t memory_of(const std::string& file_name) const {
    const auto status = site_.folder().status(file_name);
    return status ? status->memory : 0;
  }

  void begin_part(std::uint64_t bytes) {
    done_ += std::exchange(part_bytes_, bytes);
    part_start_ = out_.size();
  }

  void report() const {
    if (!options_.progress) return;
    options_.progress({SnapshotProgress::Phase::saving,
                       done_ + std::min(part_bytes_, out_.size() - part_start_), total_});
  }

  // False if there were none.
  bool save_new_logs() {
    std::map<std::string, std::uint64_t> fresh;
    for (const std::string& file_name : log::log_files(store_.peer, keys::key_logs.kind)) {
      if (!visited_.contains(file_name)) fresh.emplace(file_name, memory_of(file_name));
    }
    for (const auto& [file_name, bytes] : fresh) total_ += bytes;
    for (const auto& [file_name, bytes] : fresh) {
      begin_part(bytes);
      if (save_log(file_name)) visited_.insert(file_name);
    }
    return !fresh.empty();
  }

  // False if it has been deleted or is an empty list, so that another key may yet take its name.
  bool save_log(const std::string& file_name) {
    std::unique_ptr<log::Log> log;
    try {
      log = log::open_log_file(store_.peer, keys::key_logs, file_name);
      if (!log || !keys::vet(store_.space, *log)) return false;
      (keys::type_of(*log) == KeyType::list ? save_list : save_stream)(*log, out_);
      log->check_not_deleted();
      return out_.has_log(log->name());
    } catch (const Error& error) {
      if (error.code() != Errc::stream_deleted) throw;
      if (log && out_.has_log(log->name())) out_.abandon_key();
      return false;
    } catch (const Malformed& malformed) {
      log->fail_corrupt(malformed.fault);
    }
  }

  // One that has taken the name of a saved stream or list came too late.
  void save_strings() {
    constexpr std::size_t page = 256;
    std::vector<keys::Record> records;
    std::uint64_t seed = 0;
    for (std::uint64_t place = 0; place < keys::places;) {
      const std::uint64_t now_ms = os::wall_ms();
      const keys::Reading reading(store_.space.strings);
      if (reading.table() == nullptr) return;
      // All strings have been deleted since the last page. New ones have other places, so a name
      // that has been saved could come again.
      if (place != 0 && reading.table()->header().seed != seed) return;
      seed = reading.table()->header().seed;
      records.clear();
      place = reading.table()->scan(place, page, records);
      for (const keys::Record& record : records) {
        if (keys::is_past(record.deadline, now_ms) || out_.has_log(record.name)) continue;
        reading.table()->verify(record);
        out_.put(
            StringKey{record.name, std::min<Number>(record.deadline, INT64_MAX), record.value});
      }
    }
  }

  const SnapshotOptions& options_;
  observe::Site site_;  // First, since it refuses a store that does not exist.
  detail::StoreState store_;
  os::NewFile file_;
  Writer out_;
  std::set<std::string> visited_;

  // For progress, in bytes of the store.
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t part_bytes_ = 0;
  std::uint64_t part_start_ = 0;  // In the file.
};

}  // namespace
}  // namespace snapshot

SnapshotSummary save_snapshot(std::string_view store, const std::filesystem::path& file,
                              const SnapshotOptions& options) {
  try {
    return snapshot::Saver(os::store_path(store), file, options).run();
  } catch (const snapshot::Malformed& malformed) {
    os::fail(Errc::corrupt, "the store " + os::quote(store) + " is damaged: " + malformed.fault);
  }
}

}  // namespace shmq
