#include "pubsub/journal.hpp"

#include <algorithm>

#include "format/fields.hpp"
#include "os/allocation.hpp"
#include "os/failure.hpp"
#include "peers/pending_file.hpp"

namespace shmq::pubsub {
namespace {

constexpr std::uint64_t first_record = sizeof(format::Identity);
// A journal passes twice its live records only while it cannot be compacted.
constexpr std::uint64_t longest_journal = 4 * limits::subscription_bytes;

std::string journal_name(const Registry& registry, SubscriberRef ref) {
  return registry.stem(ref).append(format::journal_suffix);
}

std::string record_for(By by, bool is_removal, std::string_view name) {
  std::string record(1 + format::encoded_size(name), '\0');
  record[0] = static_cast<char>((by == By::pattern ? format::journal_pattern : 0U) |
                                (is_removal ? format::journal_removal : 0U));
  format::encode(name, reinterpret_cast<std::byte*>(&record[1]));
  return record;
}

bool parse_records(std::string_view rest, std::vector<Change>& list) {
  while (!rest.empty()) {
    const unsigned flags = static_cast<unsigned char>(rest[0]);
    rest.remove_prefix(1);
    const auto name = format::decode(rest);
    if (flags > (format::journal_pattern | format::journal_removal) || !name ||
        name->size() > limits::channel_bytes) {
      return false;
    }
    list.push_back({(flags & format::journal_pattern) != 0 ? By::pattern : By::channel,
                    (flags & format::journal_removal) != 0, std::string(*name)});
  }
  return true;
}

// Empty if the file is damaged or missing. A fault of this process, such as a lack of descriptors,
// is thrown, since a publisher that went on would pass a healthy subscriber by for good.
std::optional<std::string> read_records(const Registry& registry, SubscriberRef ref,
                                        std::uint64_t from, std::uint64_t end) {
  if (from == end) return "";
  if (end < from || end - from > longest_journal || end > INT64_MAX / 2) return std::nullopt;
  try {
    const auto file = open_own_file(registry.peer(), journal_name(registry, ref), FileKind::journal,
                                    first_record + end);
    if (!file) return std::nullopt;
    std::string records(end - from, '\0');
    if (file->read_at(first_record + from, std::as_writable_bytes(std::span(records))) ==
        records.size()) {
      return records;
    }
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt && error.code() != Errc::foreign_file &&
        error.code() != Errc::version_mismatch) {
      throw;
    }
  }
  return std::nullopt;
}

}  // namespace

void check_name_size(std::string_view name) {
  if (name.size() > limits::channel_bytes)
    os::fail_too_long("a channel or pattern", name.size(), limits::channel_bytes);
}

Journal::Journal(const Registry& registry, SubscriberRef ref) : registry_(registry), ref_(ref) {
  peers::Peer& peer = registry.peer();
  peers::PendingFile pending = peer.pending_file();
  const os::File file = peer.directory().create(pending.name(), peer.access());
  const auto identity = format::make_identity(FileKind::journal, peer.store_id());
  peer.with_space([&] { os::preallocate(file, 0, sizeof identity); });
  file.write_at(0, std::as_bytes(std::span(&identity, 1)));
  pending.publish(journal_name(registry, ref));
}

bool Journal::add(By by, std::string_view name) {
  check_name_size(name);
  Names& names = names_[by == By::pattern];
  const auto [added, is_new] = names.emplace(name);
  if (!is_new) return false;
  try {
    const std::string record = record_for(by, false, name);
    if (live_bytes_ + record.size() > limits::subscription_bytes) {
      os::fail(Errc::limit_reached,
               "a subscriber's channels and patterns may have 64 MiB in all; use a pattern for "
               "many of them, or another subscriber");
    }
    append(record, live_bytes_ + record.size());
  } catch (...) {
    names.erase(added);
    throw;
  }
  return true;
}

bool Journal::remove(By by, std::string_view name) {
  Names& names = names_[by == By::pattern];
  const auto found = names.find(name);
  if (found == names.end()) return false;
  const std::string record = record_for(by, true, name);
  append(record, live_bytes_ - record.size());
  names.erase(found);
  if (end_ - start_ > 2 * live_bytes_ + page_bytes) {
    registry_.peer().do_housekeeping([&] { compact(); });
  }
  return true;
}

void Journal::append(std::string_view records, std::uint64_t live_bytes) {
  const os::File file = open();
  const std::uint64_t end = end_ + records.size();
  // With room to remove every subscription that is then live.
  if (const std::uint64_t needed = end + live_bytes; needed > allocated_) {
    registry_.peer().with_space(
        [&] { os::preallocate(file, first_record + allocated_, needed - allocated_); });
    allocated_ = needed;
  }
  file.write_at(first_record + end_, std::as_bytes(std::span(records)));
  format::SubscriberSlot& slot = registry_.slot(ref_);
  slot.end.store(end, seq_cst);  // The commit. SYNC(subscribers): publishes the records.
  registry_.announce(ref_);
  slot.announced.store(end, seq_cst);  // SYNC(subscribers)
  end_ = end;
  live_bytes_ = live_bytes;
}

// Adding a live subscription again changes nothing, so readers may apply the copy or start from it.
void Journal::compact() {
  std::string records;
  for (const By by : {By::channel, By::pattern}) {
    for (const std::string& name : names(by)) records += record_for(by, false, name);
  }
  const std::uint64_t start = end_;
  append(records, live_bytes_);
  registry_.slot(ref_).start.store(start, seq_cst);  // SYNC(subscribers): before the punch.
  start_ = start;
  os::punch(open(), first_record, start);
}

os::File Journal::open() const {
  const os::Directory& directory = registry_.peer().directory();
  auto file = directory.open(journal_name(registry_, ref_));
  if (!file) {
    os::fail(Errc::removed, "a subscriber's files were removed from " +
                                os::quote(directory.path().native()) +
                                " while in use; open the store and subscribe again");
  }
  return std::move(*file);
}

std::optional<Changes> read_journal(const Registry& registry, const Occupant& subscriber,
                                    std::uint64_t from) {
  const format::SubscriberSlot& slot = registry.slot(subscriber.ref);
  for (;;) {
    const std::uint64_t start = slot.start.load(seq_cst);  // SYNC(subscribers): all four reads.
    const std::uint64_t end = slot.end.load(seq_cst);
    const auto records = read_records(registry, subscriber.ref, std::max(start, from), end);
    const bool was_punched = slot.start.load(seq_cst) > std::max(start, from);
    if (registry.occupant(subscriber.ref.slot) != subscriber) return std::nullopt;
    if (was_punched) continue;

    // What one publisher has acted on, or one query has reported, every later publish must see,
    // even if the subscriber was paused short of announcing it.
    if (end != from && slot.announced.load(seq_cst) < end) {  // SYNC(subscribers)
      registry.announce(subscriber.ref);
    }
    Changes changes{from < start, false, end, {}};
    changes.damaged = !records || !parse_records(*records, changes.list);
    return changes;
  }
}

}  // namespace shmq::pubsub
