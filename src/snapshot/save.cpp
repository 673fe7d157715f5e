// Saving a store. The saver surveys the streams, takes the cut, and copies the streams and lists
// one by one and then the strings. The commit is the naming of the file. Dying before it leaves a
// cut, which is ended by the first writer that needs its memory.
#include <shmq/snapshot.hpp>

#include <map>
#include <set>

#include "api/state.hpp"
#include "catalog/companions.hpp"
#include "catalog/open.hpp"
#include "catalog/unlink.hpp"
#include "group/administration.hpp"
#include "jobs/schedule.hpp"
#include "keys/listing.hpp"
#include "keys/strings.hpp"
#include "observe/observed_store.hpp"
#include "os/failure.hpp"
#include "snapshot/save_logs.hpp"
#include "snapshot/segments.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq {
namespace snapshot {
namespace {

constexpr int most_attempts = 8;
constexpr int most_listings = 16;

// Each string as it was at the commit `last`, expired or not. The index is newer than that, but a
// name keeps its bucket, so this notes each bucket's record of that time.
std::vector<keys::Record> strings_at(const keys::Pin& pin, std::uint64_t last) {
  const keys::Table& table = *pin.table();
  std::vector<const std::byte*> latest(table.layout().buckets);
  // A damaged record could hide a string, or bring back an older value.
  const auto bucket_of = [&](const keys::Record& record) {
    pin.verify(record);
    return table.probe(table.key(record.kind(), record.name()));
  };
  for (std::uint64_t at = format::origin_offset, steps = table.allocated(); at != last; --steps) {
    if (steps == 0) table.fail_corrupt("its commits form a circle");
    at = keys::KeyLink{table.commit(at).next.load(seq_cst)}.offset();  // SYNC(record)
    table.for_each_record(at,
                          [&](const auto& one) { latest[bucket_of(one).number] = one.start(); });
  }
  std::vector<keys::Record> strings;
  strings.reserve(table.totals(last).strings);
  const auto visit_string = [&](const keys::Record& record) {
    if (record.kind() == keys::RecordKind::string && !record.is_removal())
      strings.push_back(record);
  };
  const auto visit_inherited = [&](const keys::Record& record) {
    const keys::Table::Probe found = bucket_of(record);
    if (!found.record || latest[found.number] == nullptr) visit_string(record);
  };
  if (const keys::Table* const parent = pin.parent()) {
    for (std::uint64_t number = 0; number < parent->layout().buckets; ++number) {
      const std::uint64_t word = parent->bucket(number).load(relaxed);  // It is constant.
      if (parent->is_used(word)) visit_inherited(parent->record_in(word));
    }
  } else {
    table.for_each_inherited([&](keys::Record one, auto /*offset*/) { visit_inherited(one); });
  }
  for (const std::byte* const start : latest) {
    if (start != nullptr)
      visit_string(table.record(static_cast<std::uint64_t>(start - table.at(0))));
  }
  return strings;
}

// The snapshot may be loaded into this store again, so the order is that of reverse_bits().
void for_each_string(const keys::Pin& pin, std::uint64_t last,
                     const std::function<void(const keys::Record&)>& visit) {
  constexpr std::size_t run = 8;
  const std::vector<keys::Record> strings = strings_at(pin, last);
  const int bits = 64 - std::countl_zero(strings.size() / run);
  for (std::uint64_t step = 0; step >> bits == 0; ++step) {
    const std::size_t first = run * format::reverse_bits(step, bits);
    for (std::size_t at = first; at < std::min(first + run, strings.size()); ++at)
      visit(strings[at]);
  }
}

class Cut : boost::noncopyable {
 public:
  explicit Cut(peers::Peer& peer) : peer_(peer), saver_(peer.id()) {
    peer.shared().cut.saver.store(saver_, seq_cst);  // SYNC(cut)
  }
  ~Cut() { log::end_cut(peer_, saver_); }

  void check() const { check_cut(peer_, saver_); }

 private:
  peers::Peer& peer_;
  PeerId saver_;
};

// One attempt to save. It attaches to the store by itself, so that its peer ID names its cut alone.
class Saver {
 public:
  Saver(const std::filesystem::path& store, const std::filesystem::path& file,
        const SnapshotOptions& options, bool is_last_attempt)
      : options_(options),
        is_last_attempt_(is_last_attempt),
        observed_(store),
        store_(store, os::access_for(options.store)),
        file_(file, options.replace ? os::NewFile::IfTaken::replace : os::NewFile::IfTaken::refuse),
        out_(file_, [this] { report(); }),
        spill_(file) {}

  SnapshotSummary run() {
    auto lock = take_lock();
    log::end_cut(store_.peer, log::saver_of(store_.peer));  // Ends a dead saver's cut.
    survey();
    keys::Strings& root_of = store_.keyspace.strings;
    static_cast<void>(keys::Pin(root_of.root()));  // Maps the files ahead of the cut.
    std::optional<Cut> cut(store_.peer);
    // This keeps the present table of strings, even if writers go on to others.
    std::optional<keys::Pin> strings(std::in_place, root_of.root());
    const std::uint64_t last_commit = strings->catch_up().offset;
    const keys::Table* const table = strings->table();
    const std::uint64_t strings_bytes = table != nullptr ? table->totals(last_commit).bytes : 0;
    const std::uint64_t cut_ms = os::wall_ms();
    out_.put(Opening{cut_ms, store_.keyspace.events.letters()});

    total_ = strings_bytes;
    save_logs(*cut);
    cut.reset();
    begin_part(strings_bytes);
    if (table != nullptr)
      for_each_string(*strings, last_commit, [&](const auto& one) { save_string(one, cut_ms); });
    strings.reset();
    lock.reset();
    store_.peer.check_present();  // If the store was removed, keys may be missing.
    begin_part(0);
    report();
    return out_.finish();
  }

 private:
  // A store has one cut at a time, so savers wait for each other.
  [[nodiscard]] std::unique_ptr<os::ByteLock> take_lock() const {
    const auto status = observed_.folder().status(format::store_file_name);
    auto lock = status ? os::ByteLock::take(store_.peer.directory(), format::store_file_name,
                                            status->inode, format::saver_byte)
                       : nullptr;
    if (!lock) os::fail(Errc::removed, "the store's files were removed during the save");
    return lock;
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

  // A listing can miss a key that is renamed meanwhile, so it is repeated while there are renames.
  void survey() {
    const auto& renames = store_.peer.shared().renames;  // SYNC(generation)
    std::set<std::uint64_t> inodes;
    for (int listing = 0; listing < most_listings; ++listing) {
      const std::uint64_t renames_before = renames.load(seq_cst);
      bool is_whole = true;
      for (const std::string& file_name : catalog::log_files(store_.peer)) {
        const auto status = listing == 0 ? std::nullopt : observed_.folder().status(file_name);
        if (status && inodes.contains(status->inode.number)) continue;
        is_whole = survey_log(file_name, inodes) && is_whole;
      }
      if (is_whole && renames.load(seq_cst) == renames_before) return;
    }
  }

  // Opening the log also finishes its recovery, its admission, and what dead peers left
  // half done. False if a rename has got in the way.
  bool survey_log(const std::string& file_name, std::set<std::uint64_t>& inodes) {
    catalog::OpenLog log;
    const bool is_gone = os::throws(Errc::stream_deleted, [&] {
      log = catalog::open_log_file(store_.peer, keys::key_logs(), file_name);
      if (!log || !keys::admit_or_destroy(store_.keyspace, *log)) return;
      if (keys::exists(*log) && keys::type_of(*log) == KeyType::stream)
        surveys_[log->header().identity.file] = survey_stream(*log, spill_);
      inodes.insert(log->inode().number);
    });
    return !is_gone || (log && !log->is_renamed());
  }

  catalog::OpenLog map_log(const std::string& file_name) {
    return catalog::map_log_file(store_.peer, keys::key_logs(), file_name);
  }

  struct MarkedLog {
    os::Inode inode;
    std::string kept_name;
    std::uint64_t bytes = 0;
  };

  // Otherwise a scheduled entry whose delivery is half done would come again in the loaded store.
  void finish_deliveries(Log& stream) {
    const format::Companions companions = catalog::companions_of(stream);
    for (std::size_t tier = 0; tier < format::schedule_tiers.size(); ++tier) {
      if (!companions.may_have(tier)) continue;
      const bool is_gone = os::throws(Errc::stream_deleted, [&] {
        const auto log =
            catalog::open_log(store_.peer, keys::key_logs(), companions.schedule_name(tier));
        const auto schedule = log ? group::find_group(*log, format::schedule_group) : std::nullopt;
        if (schedule) jobs::finish_deliveries(*schedule, stream);
      });
      if (is_gone && !is_last_attempt_) throw CutLost{};
    }
  }

  // An add does not mark its log. Marking all logs first keeps out the adds made during the copy.
  std::map<std::string, MarkedLog> mark_logs() {
    std::map<std::string, MarkedLog> files;
    for (const std::string& file_name : catalog::log_files(store_.peer)) {
      const auto log = map_log(file_name);
      if (const auto mark = log ? log::awaited_mark(*log) : std::nullopt) {
        files[file_name] = {log->inode(),
                            format::kept_file_name(mark->saver, log->header().identity.file),
                            store_.peer.directory().memory_of(file_name)};
        finish_deliveries(*log);
      }
    }
    return files;
  }

  // Each log is read under its kept name, which no rename or deletion takes. A log that loses its
  // own name before it is copied has the kept name already: see C4 in log/cut.hpp.
  void save_logs(const Cut& cut) {
    const std::map<std::string, MarkedLog> files = mark_logs();
    for (const auto& [file_name, file] : files) total_ += file.bytes;
    for (const auto& [file_name, file] : files) {
      begin_part(file.bytes);
      catalog::link_file(store_.peer, {file_name, file.inode}, file.kept_name);
      save_kept(file.kept_name, cut);
      cut.check();
    }
    for (const std::string& file_name : store_.peer.directory().names()) {
      if (format::role_of(file_name) == format::Role::kept) save_kept(file_name, cut);
    }
    cut.check();
  }

  void save_kept(const std::string& file_name, const Cut& cut) {
    auto log = map_log(file_name);
    if (const auto mark = log ? log::awaited_mark(*log) : std::nullopt) {
      const auto survey = surveys_.find(log->header().identity.file);
      try {
        save_log(*log, *mark, survey != surveys_.end() ? &survey->second : nullptr, spill_, out_);
      } catch (const Malformed& malformed) {
        cut.check();
        log->fail_corrupt(malformed.fault);
      } catch (const Error&) {
        cut.check();  // The end of the cut takes the kept name away.
        throw;
      }
    }
    if (!log) return;
    log.reset();
    store_.peer.directory().unlink(file_name);
  }

  // The strings' moment comes an instant after the cut. A string that took the name of a stream or
  // a list in that instant may have been renamed, and then has no other name in the snapshot.
  void save_string(const keys::Record& record, std::uint64_t cut_ms) {
    if (keys::is_past(record.deadline(), cut_ms)) return;
    if (!out_.has_log(record.name())) {
      out_.put(
          StringKey{record.name(), std::min<Number>(record.deadline(), INT64_MAX), record.value()});
    } else if (!is_last_attempt_) {
      throw CutLost{};
    }
  }

  const SnapshotOptions& options_;
  bool is_last_attempt_;
  observe::ObservedStore observed_;  // Made first, since it refuses a store that does not exist.
  detail::StoreState store_;
  os::NewFile file_;
  Writer out_;
  Spill spill_;
  std::map<std::uint64_t, StreamSurvey> surveys_;  // By the identity of the stream's file.

  // The progress of the save, in bytes of the store.
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t part_bytes_ = 0;
  std::uint64_t part_start_ = 0;  // The snapshot's size when the part began.
};

}  // namespace
}  // namespace snapshot

SnapshotSummary save_snapshot(std::string_view store, const std::filesystem::path& file,
                              const SnapshotOptions& options) {
  for (int attempt = 1; attempt <= snapshot::most_attempts; ++attempt) {
    try {
      const bool is_last = attempt == snapshot::most_attempts;
      return snapshot::Saver(os::store_path(store), file, options, is_last).run();
    } catch (const snapshot::Malformed& malformed) {
      os::fail(Errc::corrupt, "the store " + os::quote(store) + " is damaged: " + malformed.fault);
    } catch (const snapshot::CutLost&) {
    }
  }
  os::fail(Errc::no_space, "the store " + os::quote(store) +
                               " has no room to keep what its writers remove during a save; free "
                               "some space on its file system, or save when it is less busy");
}

}  // namespace shmq
