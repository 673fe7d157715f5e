#include "keys/listing.hpp"

#include <algorithm>

#include "catalog/destroy.hpp"
#include "format/hash.hpp"
#include "pubsub/glob.hpp"

namespace shmq::keys {
namespace {

// Each page of logs lists the whole directory, so an iteration has only so many.
constexpr std::size_t most_log_pages = 16;

bool matches(const ScanOptions& options, KeyType type, std::string_view name) {
  return options.type.value_or(type) == type &&
         (options.pattern == "*" || pubsub::glob_matches(options.pattern, name));
}

// Returns where it stopped, and takes what it has looked at off `count`.
std::uint64_t scan_logs(Keyspace& keyspace, std::uint64_t from, const ScanOptions& options,
                        std::size_t& count, std::vector<std::string>& into) {
  std::vector<std::string> files = catalog::log_files(keyspace.peer);
  const std::size_t step = std::max(count, files.size() / most_log_pages);
  std::vector<std::pair<std::uint64_t, std::string>> ahead;
  for (std::string& file : files) {
    const std::uint64_t place = Place::get(format::hash(file));
    if (place >= from) ahead.emplace_back(place, std::move(file));
  }
  std::ranges::sort(ahead);
  ahead.erase(std::unique(ahead.begin(), ahead.end()), ahead.end());
  const std::uint64_t to = ahead.size() > step ? ahead[step - 1].first + 1 : places;
  for (const auto& [place, file] : ahead) {
    if (place >= to) break;
    count -= count > 0 ? 1 : 0;
    const auto log = catalog::open_log_file(keyspace.peer, key_logs(), file);
    if (log && admit_or_destroy(keyspace, *log) && exists(*log) &&
        matches(options, type_of(*log), log->name())) {
      into.push_back(log->name());
    }
  }
  return to;
}

std::uint64_t scan_strings(Keyspace& keyspace, std::uint64_t from, const ScanOptions& options,
                           std::size_t count, std::vector<std::string>& into) {
  const std::uint64_t now_ms = os::wall_ms();
  const ReadGuard reading(keyspace.strings);
  if (reading.table() == nullptr) return places;
  std::vector<Record> records;
  const std::uint64_t to = reading.table()->scan(from, count, records);
  for (const Record& record : records) {
    if (!is_past(record.deadline, now_ms) && matches(options, KeyType::string, record.name)) {
      into.emplace_back(record.name);
    }
  }
  return to;
}

void remove_file(Keyspace& keyspace, const std::string& file) {
  try {
    if (const auto log = catalog::open_log_file(keyspace.peer, key_logs(), file))
      catalog::destroy_log(*log);
  } catch (const Error& error) {
    // Opening takes room if it has to finish a rename or a recovery.
    if (error.code() != Errc::corrupt && error.code() != Errc::no_space) throw;
    catalog::unlink_log_file(keyspace.peer, file);
  }
}

}  // namespace

void for_each_key_log(Keyspace& keyspace, const std::function<void(Log&)>& visit) {
  keyspace.peer.check_present();
  catalog::for_each_log(keyspace.peer, key_logs(), [&](Log& log) {
    if (admit_or_destroy(keyspace, log) && exists(log)) visit(log);
  });
}

ScanPage scan(Keyspace& keyspace, std::uint64_t cursor, const ScanOptions& options) {
  ScanPage page;
  std::size_t count = options.count;
  if (cursor < places) {
    cursor = options.type == KeyType::string
                 ? places
                 : scan_logs(keyspace, cursor, options, count, page.names);
  }
  if (cursor >= places && options.type.value_or(KeyType::string) != KeyType::string) return page;
  if (cursor >= places && cursor < 2 * places) {
    count = std::max<std::size_t>(count, 1);
    cursor = places + scan_strings(keyspace, cursor - places, options, count, page.names);
  }
  page.cursor = cursor < 2 * places ? cursor : 0;
  return page;
}

std::uint64_t count_keys(Keyspace& keyspace) {
  std::uint64_t count = 0;
  for_each_key_log(keyspace, [&](const Log& /*log*/) { ++count; });
  const ReadGuard reading(keyspace.strings);
  return count + (reading.table() != nullptr ? reading.table()->count_strings() : 0);
}

// Holds the writer lock throughout, or a log could be given a deadline and then lose its timer.
void remove_all(Keyspace& keyspace) {
  check_syncs(keyspace.strings);
  WriterLock lock(keyspace.strings);
  std::exception_ptr failure;
  for (const std::string& file : catalog::log_files(keyspace.peer)) {
    try {
      remove_file(keyspace, file);
    } catch (const Error& error) {
      // Not ours to delete, and no reason to keep the rest.
      if (error.code() != Errc::foreign_file) throw;
      failure = std::current_exception();
    }
  }
  lock.clear();
  make_durable(keyspace.strings);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace shmq::keys
