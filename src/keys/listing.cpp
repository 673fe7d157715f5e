#include "keys/listing.hpp"

#include <algorithm>
#include <unordered_map>

#include "catalog/destroy.hpp"
#include "format/hash.hpp"
#include "keys/reconcile.hpp"
#include "pubsub/glob.hpp"

namespace shmq::keys {
namespace {

// Scans go by the top bits of the names' hashes, which outlast any change of the table's size.
using Place = format::Bits<16, 48>;
constexpr std::uint64_t places = Place::max + 1;
constexpr unsigned most_slice_bits = std::bit_width(KeyTotals::Count::max / 8);

using RecordsByName = std::unordered_map<std::string_view, Record>;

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

// A name keeps its bucket, and no unused bucket lies between that and its home.
void collect_places(const Table& table, std::uint64_t from, std::uint64_t to, RecordsByName& into) {
  const std::uint64_t first = table.home(Place::put(from));
  for (std::uint64_t number = first; number < first + table.layout().buckets; ++number) {
    const std::uint64_t word = table.bucket(number).load(seq_cst);  // SYNC(record)
    if (!table.is_used(word)) {
      if (number >= table.home(Place::put(to - 1))) return;
      continue;
    }
    const Record record = table.record_in(word);
    const std::uint64_t place = Place::get(table.key(record.kind(), record.name()).hash);
    if (record.kind() == RecordKind::string && place >= from && place < to)
      into[record.name()] = record;
  }
}

// Returns the next cursor.
std::uint64_t scan_strings(Keyspace& keyspace, std::uint64_t cursor, const ScanOptions& options,
                           std::size_t count, std::vector<std::string>& into) {
  const std::uint64_t now_ms = os::wall_ms();
  Pin pin(keyspace.strings.root());
  const std::uint64_t strings = pin.totals().strings;
  if (pin.table() == nullptr || cursor / places > 1 + most_slice_bits) return 0;
  const int bits =
      cursor == places ? 64 - std::countl_zero(strings / 8) : static_cast<int>(cursor / places) - 1;
  const std::uint64_t slice = places >> bits;
  std::uint64_t from = cursor % places;
  const std::uint64_t to =
      strings <= count ? places : std::min(places, from + (places / strings + 1) * count);
  RecordsByName found;
  // If most strings have gone since the first page, the slices that are left may be very many.
  for (std::uint64_t most = pin.table()->layout().buckets; from < to && most != 0; --most) {
    const std::uint64_t first = format::reverse_bits(from / slice, bits) * slice + from % slice;
    const std::uint64_t width = std::min(to - from, slice - from % slice);
    if (pin.parent() != nullptr) collect_places(*pin.parent(), first, first + width, found);
    collect_places(*pin.table(), first, first + width, found);
    from += width;
  }
  for (const auto& [name, record] : found) {
    if (!record.is_removal() && !is_past(record.deadline(), now_ms) &&
        matches(options, KeyType::string, name)) {
      into.emplace_back(name);
    }
  }
  return from < places ? static_cast<std::uint64_t>(1 + bits) * places + from : 0;
}

// The lookups see some of the commits that are made meanwhile, and the chain then gives them all.
RecordsByName find_at_one_moment(Pin& pin, std::span<const std::string_view> names) {
  RecordsByName found;
  const ChainEnd start = pin.catch_up();
  if (pin.table() == nullptr) return found;
  for (const std::string_view name : names) found[name] = pin.find(RecordKind::string, name);
  pin.table()->walk(start.offset, [&](std::uint64_t before, std::uint64_t commit) {
    pin.table()->apply(before, commit);  // Or a later get could miss what this call returns.
    pin.table()->for_each_record(commit, [&](const Record& record) {
      const auto place = found.find(record.name());
      if (record.kind() == RecordKind::string && place != found.end()) place->second = record;
    });
  });
  std::erase_if(found,
                [](const auto& entry) { return !entry.second || entry.second.is_removal(); });
  return found;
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
  if (cursor < places) {
    page.cursor = cursor;
  } else if (options.type.value_or(KeyType::string) == KeyType::string) {
    page.cursor =
        scan_strings(keyspace, cursor, options, std::max<std::size_t>(count, 1), page.names);
  }
  return page;
}

std::uint64_t count_keys(Keyspace& keyspace) {
  std::uint64_t count = 0;
  for_each_key_log(keyspace, [&](const Log& /*log*/) { ++count; });
  return count + Pin(keyspace.strings.root()).totals().strings;
}

void get_all(Keyspace& keyspace, std::span<const std::string_view> names,
             const std::function<void(std::optional<std::string_view>)>& visit) {
  for (;;) {
    Pin pin(keyspace.strings.root());
    const RecordsByName found = find_at_one_moment(pin, names);
    const std::uint64_t now_ms = os::wall_ms();
    std::vector<std::string_view> expired;
    for (const auto& [name, record] : found) {
      if (is_past(record.deadline(), now_ms)) expired.push_back(name);
    }
    if (!expired.empty()) {
      remove_expired(keyspace, expired);
      continue;  // They may have expired after the moment that `found` shows.
    }
    for (const std::string_view name : names) {
      const auto place = found.find(name);
      if (place != found.end()) pin.verify(place->second);
      visit(place != found.end() ? std::optional(place->second.value()) : std::nullopt);
    }
    return;
  }
}

void remove_all(Keyspace& keyspace) {
  check_syncs(keyspace.peer);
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
  keyspace.strings.clear();
  // A log that was made meanwhile has lost its timer.
  keyspace.peer.do_housekeeping([&] { restore_names(keyspace, [] { return true; }); });
  make_durable(keyspace.strings);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace shmq::keys
