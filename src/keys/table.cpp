#include "keys/table.hpp"

#include "os/allocation.hpp"
#include "peers/sleeper.hpp"

namespace shmq::keys {

Table::Table(peers::Peer& peer, const os::File& file, std::string file_name, format::KeyTableId id,
             format::KeyTableLayout layout, std::uint64_t seed)
    : mapping_(file, 0, layout.capacity),
      layout_(layout),
      index_(reinterpret_cast<Bucket*>(at(layout.index()))),
      seed_(seed),
      shift_(static_cast<unsigned>(std::countl_zero(layout.buckets - 1))),
      id_(id),
      peer_(peer),
      file_name_(std::move(file_name)) {}

os::File Table::open() const {
  if (auto file = peer_.directory().open(file_name_)) return std::move(*file);
  peer_.check_present();
  fail_corrupt("it is missing");
}

void Table::allocate(std::uint64_t end) const {
  end = std::min(format::round_up(end, page_bytes), layout_.capacity);
  const std::uint64_t from = allocated();
  if (end <= from) return;
  peer_.with_space([&] { os::preallocate(open(), from, end - from); });
  header().allocated.raise(end);  // SYNC(limit)
}

void Table::restore_allocation(const os::File& file) const {
  os::restore_allocation(file, [&]() -> std::vector<os::ByteRange> {
    return {{0, file.status().size}};  // A table has no holes.
  });
}

// The table is the caller's alone, but its header may reach the disk at any moment. Recovery goes
// by `parent`, so that comes last.
void Table::begin_chain(const KeyTotals& inherited, std::uint64_t parent) const noexcept {
  format::KeyTableHeader& front = header();
  front.parent.store(0, relaxed);
  front.copied.store({0, records_});  // A full barrier.
  front.origin.next.store(0, relaxed);
  front.origin.totals = inherited.encode();
  front.synced.store(format::origin_offset, relaxed);
  front.taken.store(records_ + inherited.bytes, relaxed);
  front.applied.store(format::origin_offset, relaxed);
  front.names.store(inherited.records(), relaxed);
  front.parent.store(parent, release);
}

void Table::clear_index() const noexcept {
  os::clear_bytes({at(sizeof(format::KeyTableHeader)), at(records_)});
}

inline std::uint64_t Table::bucket_word(std::uint64_t hash, Record record,
                                        std::uint64_t offset) const noexcept {
  return KeyBucket::Offset::put(offset / 8) |
         KeyBucket::HasDeadline::put(record.deadline() != 0 ? 1 : 0) |
         KeyBucket::IsRemoval::put(record.is_removal() ? 1 : 0) | KeyBucket::Tag::put(hash) |
         KeyBucket::Lap::put(lap());
}

void Table::apply(std::uint64_t last, std::uint64_t next) const {
  auto& applied = header().applied;  // SYNC(record): every access here.
  if (applied.load(seq_cst) != last) return;
  bool shares_commit = false;
  for (std::uint64_t offset = next + sizeof(format::KeyCommit);;) {
    const Record one = record(offset);
    shares_commit = shares_commit || !one.ends_commit();
    const Key name = key(one.kind(), one.name());
    const std::uint64_t word =
        bucket_word(name.hash, one, offset) | KeyBucket::SharesCommit::put(shares_commit ? 1 : 0);
    for (;;) {
      const Probe found = probe(name);
      if (applied.load(seq_cst) != last) return;
      if (found.word != word && !bucket(found.number).replace(found.word, word, seq_cst)) continue;
      if (one.deadline() != 0) lower_bounds(found.number, one.deadline());
      break;
    }
    if (one.ends_commit()) break;
    offset += one.bytes();
  }
  applied.replace(last, next, seq_cst);
}

void Table::inherit(Record record, std::uint64_t offset) const {
  const Key name = key(record.kind(), record.name());
  for (;;) {
    const Probe found = probe(name);
    if (!found.record &&
        !bucket(found.number)
             .replace(found.word, bucket_word(name.hash, record, offset), seq_cst)) {
      continue;  // SYNC(record)
    }
    // Whoever put it there may have died before this step.
    if (record.deadline() != 0) lower_bounds(found.number, record.deadline());
    return;
  }
}

void Table::lower_bounds(std::uint64_t bucket_number, DeadlineMs deadline) const {
  std::uint64_t node = layout_.leaf_of(bucket_number);
  for (bound(node).lower(deadline); node != 0; bound(node).lower(deadline)) {
    node = (node - 1) / format::KeyTableLayout::children;
  }
  if (!Bound(peer_.shared().next_deadline).lower(deadline)) return;
  // Dying here leaves the sleepers to their tick.
  for (std::uint32_t index = 0, limit = peer_.doorbell_limit(); index < limit; ++index) {
    auto& word = peer_.doorbell(index).deadline_ticket;
    const std::uint32_t ticket = word.load(seq_cst);  // SYNC(deadline)
    if (ticket != 0) peers::ring(peer_, {index, ticket});
  }
}

void Table::fail_corrupt(const char* fault) const {
  format::fail_corrupt(peer_.directory().path() / file_name_, FileKind::strings, fault);
}

}  // namespace shmq::keys
