#include "keys/table.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "os/allocation.hpp"

namespace shmq::keys {

using format::KeyOffset;
using format::KeyRecord;
using format::KeyTag;

Table::Table(os::File file, format::StringsLayout layout)
    : file_(std::move(file)),
      inode_(file_.status().inode),
      layout_(layout),
      shift_(static_cast<unsigned>(std::countl_zero(layout.buckets - 1))),
      mapping_(file_, 0, layout.size()) {}

// The totals are the writer's, so they are copied out of the file and not read in place.
void Table::restore_allocation() const {
  os::restore_allocation(file_, [this]() -> std::vector<os::ByteRange> {
    if (file_.status().links == 0) return {};  // It has been replaced, and may have been punched.
    format::KeyTotals totals{};
    file_.read_at(offsetof(format::StringsHeader, totals),
                  std::as_writable_bytes(std::span(&totals, 1)));
    return {{0, layout_.records() + std::min(totals.allocated_record_bytes, layout_.capacity)},
            {layout_.heap(), totals.allocated_heap_bytes}};
  });
}

void Table::guard_against_full_disk(const peers::Peer& peer) const {
  const os::Instant now = os::coarse_now();
  if (now < next_guard_.load(relaxed)) return;
  if (peer.guard_if_nearly_full()) {
    os::depopulate(mapping_.bytes());
    os::drop_cached_pages(file_);
    restore_allocation();
  }
  next_guard_.store(now + std::chrono::seconds(1), relaxed);
}

std::uint64_t Table::end() const {
  const std::uint64_t end = KeyOffset::get(header().commit.load(seq_cst));  // SYNC(record)
  if (end < layout_.records() || end > layout_.heap() || end % 8 != 0) {
    fail_corrupt("its records end at an impossible place");
  }
  return end;
}

std::optional<Record> Table::parse(std::uint64_t offset) const noexcept {
  if (offset < layout_.records() || offset > layout_.heap() - sizeof(KeyRecord) ||
      offset % 8 != 0) {
    return std::nullopt;
  }
  KeyRecord front{};
  std::memcpy(&front, at(offset), sizeof front);
  if (front.kind < RecordKind::string || front.kind > RecordKind::removal ||
      format::key_record_bytes(std::uint64_t{front.name_size} + front.value_size) >
          layout_.heap() - offset) {
    return std::nullopt;
  }
  const auto* const name = reinterpret_cast<const char*>(at(offset + sizeof front));
  Record record{.kind = front.kind,
                .name = {name, front.name_size},
                .value = {name + front.name_size, front.value_size},
                .offset = offset};
  (front.kind == RecordKind::removal ? record.ends : record.deadline) = front.operand;
  return record;
}

std::uint64_t Table::checksum(const Record& record) const noexcept {
  constexpr std::size_t skipped = sizeof(KeyRecord::checksum);
  const std::string_view bytes(
      reinterpret_cast<const char*>(at(record.offset + skipped)),
      sizeof(KeyRecord) - skipped + record.name.size() + record.value.size());
  return format::hash(bytes, header().identity.file + record.offset);
}

void Table::verify(const Record& record) const {
  if (reinterpret_cast<const KeyRecord*>(at(record.offset))->checksum != checksum(record)) {
    fail_corrupt("a record fails its checksum");
  }
}

std::uint64_t Table::valid_end(std::uint64_t limit) const noexcept {
  std::uint64_t whole = layout_.records();
  for (std::uint64_t offset = whole; offset < limit;) {
    const std::optional<Record> next = parse(offset);
    const auto& front = *reinterpret_cast<const KeyRecord*>(at(offset));
    if (!next || front.checksum != checksum(*next)) break;
    offset += next->bytes();
    if (front.commits_with_next == 0) whole = offset;
  }
  return whole;
}

Table::Probe Table::probe(RecordKind kind, std::string_view name) const {
  const std::uint64_t hashed = hash(kind, name);
  Probe result{.record = std::nullopt, .tag = KeyTag::put(hashed)};
  for (std::uint64_t step = 0; step < layout_.buckets; ++step) {
    Bucket& bucket = index()[(home(hashed) + step) & (layout_.buckets - 1)];
    const std::uint64_t word = bucket.load(seq_cst);  // SYNC(record)
    if (word == format::bucket_unused || word == format::bucket_vacated) {
      if (result.bucket == nullptr) result.bucket = &bucket;
      if (word == format::bucket_unused) return result;
    } else if (word - KeyOffset::get(word) == result.tag) {
      const Record found = record(KeyOffset::get(word));
      if (found.kind == kind && found.name == name) return {found, &bucket, result.tag};
    }
  }
  fail_corrupt("its index is overfull");
}

// Reads the index and then the records beyond it, and repeats that if a rebuild came between.
// `ask_index` starts afresh, and is told whether the index may be used. `amend` gets each later
// record, and whether it has been removed.
template <class AskIndex, class Amend>
void Table::read(AskIndex ask_index, Amend amend) const {
  for (;;) {
    const std::uint64_t rebuilds = header().rebuilds.load(seq_cst);  // SYNC(rebuild)
    std::uint64_t offset = header().indexed.load(seq_cst);           // SYNC(rebuild)
    const std::uint64_t last = end();
    ask_index(offset != layout_.records());
    while (offset < last) {
      const Record next = record(offset);
      const bool removes = next.kind == RecordKind::removal;
      amend(removes ? record(next.ends) : next, removes);
      offset += next.bytes();
    }
    if (header().rebuilds.load(seq_cst) == rebuilds) return;  // SYNC(rebuild)
  }
}

std::optional<Record> Table::find(RecordKind kind, std::string_view name) const {
  std::optional<Record> found;
  read([&](bool usable) { found = usable ? probe(kind, name).record : std::nullopt; },
       [&](const Record& later, bool removed) {
         if (later.kind != kind || later.name != name) return;
         found = removed ? std::nullopt : std::optional(later);
       });
  if (found) verify(*found);
  return found;
}

// A name keeps its bucket while it exists, and no unused bucket lies between that and its home.
std::uint64_t Table::scan(std::uint64_t from, std::size_t count, std::vector<Record>& into) const {
  const std::uint64_t strings = header().strings.load(relaxed);  // Only sizes the step.
  if (strings > layout_.buckets) fail_corrupt("its totals are wrong");
  const std::uint64_t to =
      strings <= count ? places : std::min(places, from + (places / strings + 1) * count);
  std::unordered_map<std::string_view, Record> found;
  const auto amend = [&](const Record& next, bool removed) {
    if (next.kind != RecordKind::string) return;
    const std::uint64_t place = Place::get(hash(next.kind, next.name));
    if (place < from || place >= to) return;
    if (removed) {
      found.erase(next.name);
    } else {
      found[next.name] = next;
    }
  };
  const auto ask_index = [&](bool usable) {
    found.clear();
    const std::uint64_t first = home(Place::put(from));
    for (std::uint64_t bucket = first; usable && bucket < first + layout_.buckets; ++bucket) {
      // SYNC(record)
      const std::uint64_t word = index()[bucket & (layout_.buckets - 1)].load(seq_cst);
      if (word == format::bucket_unused && bucket >= home(Place::put(to - 1))) break;
      if (word > format::bucket_vacated) amend(record(KeyOffset::get(word)), false);
    }
  };
  read(ask_index, amend);
  for (const auto& entry : found) into.push_back(entry.second);
  return to;
}

std::uint64_t Table::count_strings() const {
  // The header's count is good if the index covered every record while it was read. It soon does
  // again, unless the writer is rebuilding, paused or dead.
  for (int tries = 0; tries < 64; ++tries) {
    const std::uint64_t rebuilds = header().rebuilds.load(seq_cst);  // SYNC(rebuild)
    const std::uint64_t indexed = header().indexed.load(seq_cst);    // SYNC(rebuild)
    const std::uint64_t strings = header().strings.load(seq_cst);    // SYNC(rebuild)
    if (strings > layout_.buckets) fail_corrupt("its totals are wrong");
    if (indexed == end() && header().rebuilds.load(seq_cst) == rebuilds) return strings;
    os::relax();
  }
  std::vector<Record> all;
  std::uint64_t count = 0;
  for (std::uint64_t from = 0; from < places; count += all.size()) {
    all.clear();
    from = scan(from, 1U << 16, all);
  }
  return count;
}

void Table::abort_create(std::string_view name) const noexcept {
  // SYNC(admission): a write, so that it also follows what the caller did to the directory.
  const std::uint64_t word = header().commit.fetch_add(0, seq_cst);
  // If this fails, that writer has committed or moved on.
  if (word - KeyOffset::get(word) == admission_tag(name)) {
    header().commit.replace(word, KeyOffset::get(word), seq_cst);
  }
}

}  // namespace shmq::keys
