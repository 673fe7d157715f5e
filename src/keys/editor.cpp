#include "keys/editor.hpp"

#include <algorithm>

#include "os/allocation.hpp"
#include "os/failure.hpp"

namespace shmq::keys {
namespace {

using format::DeadlineItem;
using format::KeyOffset;
using format::KeyRecord;
using format::StringsLayout;

// Below this, waste is cheaper than a new file.
constexpr std::uint64_t tolerated_bytes = std::uint64_t{64} << 10;

bool is_due_later(const DeadlineItem& one, const DeadlineItem& other) noexcept {
  return one.deadline != other.deadline ? one.deadline > other.deadline : one.record > other.record;
}

template <class Visit>
void for_each_indexed(const Table& table, Visit visit) {
  for (const Table::Bucket& bucket : table.index()) {
    const std::uint64_t word = bucket.load(relaxed);  // SYNC(writer): only lock holders store.
    if (word > format::bucket_vacated) visit(table.record(KeyOffset::get(word)));
  }
}

}  // namespace

StringsLayout Editor::plan(std::uint64_t records, std::uint64_t bytes) {
  const std::uint64_t need = bytes + records * sizeof(KeyRecord);
  if (records > StringsLayout::max_buckets / 2 || need > StringsLayout::max_capacity / 2) {
    os::fail(Errc::limit_reached, "the store holds 256 GiB of strings, which is the limit");
  }
  return {std::max(StringsLayout::min_buckets, std::bit_ceil(2 * records)),
          format::round_up(2 * std::max(need, tolerated_bytes), page_bytes)};
}

void Editor::fill_from(const Table* old) {
  std::uint64_t end = table_.layout().records();
  if (old != nullptr) {
    const format::KeyTotals promised = old->header().totals;
    const std::uint64_t limit = end + std::min(promised.live_bytes, table_.layout().capacity);
    preallocate_records(limit, promised.live_records);
    for_each_indexed(*old, [&](const Record& record) {
      old->verify(record);
      if (record.bytes() > limit - end) old->fail_corrupt("its totals are wrong");
      end += write(record, end).bytes();
    });
  }
  rebuild(end);
}

void Editor::preallocate(std::uint64_t& allocated, std::uint64_t start, std::uint64_t need,
                         std::uint64_t end) {
  if (need <= allocated) return;
  const std::uint64_t goal = std::min(end - start, format::round_up(need + need / 16, page_bytes));
  if (goal < need) table_.fail_corrupt("its totals are wrong");
  os::preallocate(table_.file(), start + allocated, goal - allocated);
  allocated = goal;
}

void Editor::preallocate_records(std::uint64_t end, std::uint64_t live_records) {
  const StringsLayout& layout = table_.layout();
  preallocate(totals_.allocated_record_bytes, layout.records(),
              end - layout.records() + live_records * sizeof(KeyRecord), layout.heap());
}

void Editor::preallocate_next_deadline() {
  preallocate(totals_.allocated_heap_bytes, table_.layout().heap(),
              heap().size_bytes() + sizeof(DeadlineItem), table_.layout().size());
}

std::span<DeadlineItem> Editor::heap() const {
  if (totals_.deadlines > table_.layout().capacity / sizeof(KeyRecord))
    table_.fail_corrupt("it has too many deadlines");
  return {reinterpret_cast<DeadlineItem*>(table_.at(table_.layout().heap())), totals_.deadlines};
}

bool Editor::make_room(const Record& record) {
  const StringsLayout& layout = table_.layout();
  if (totals_.live_records > layout.buckets || totals_.live_bytes > layout.capacity)
    table_.fail_corrupt("its totals are wrong");
  const std::uint64_t end = table_.end() + record.bytes();
  if (end + (totals_.live_records + 1) * sizeof(KeyRecord) > layout.heap() ||
      totals_.used_buckets >= layout.buckets / 4 * 3) {
    return false;
  }
  preallocate_records(end, totals_.live_records + 1);
  if (record.deadline != 0) preallocate_next_deadline();
  return true;
}

bool Editor::is_wasteful() const {
  const std::uint64_t used = table_.end() - table_.layout().records();
  return used > tolerated_bytes && totals_.live_bytes < used / 4;
}

Record Editor::write(Record record, std::uint64_t offset, bool commits_with_next) {
  if (record.bytes() > table_.layout().heap() - offset) table_.fail_corrupt("it is overfull");
  record.offset = offset;
  auto& front = *reinterpret_cast<KeyRecord*>(table_.at(offset));
  front = {.checksum = 0,
           .value_size = static_cast<std::uint32_t>(record.value.size()),
           .name_size = static_cast<std::uint16_t>(record.name.size()),
           .kind = record.kind,
           .commits_with_next = commits_with_next ? std::uint8_t{1} : std::uint8_t{0},
           .operand = record.kind == RecordKind::removal ? record.ends : record.deadline};
  char* const name = reinterpret_cast<char*>(&front + 1);
  std::copy(record.value.begin(), record.value.end(),
            std::copy(record.name.begin(), record.name.end(), name));
  front.checksum = table_.checksum(record);
  return record;
}

bool Editor::append(const Record& record, const Record* ended) {
  const Record written = write(record, table_.end(), ended != nullptr);
  std::uint64_t end = written.offset + written.bytes();
  std::optional<Record> sequel;
  if (ended != nullptr) {
    sequel = write({.kind = RecordKind::removal, .ends = ended->offset}, end);
    end += sequel->bytes();
  }
  auto& commit = table_.header().commit;
  // The commit. SYNC(record): publishes its bytes. SYNC(admission).
  if (record.kind != RecordKind::string) {
    commit.store(end, seq_cst);
  } else if (!commit.replace(written.offset | table_.admission_tag(record.name), end, seq_cst)) {
    std::fill(table_.at(written.offset), table_.at(end),
              std::byte());  // Hides it from recovery.
    return false;
  }
  enter(written);
  if (sequel) enter(*sequel);
  schedule(written);
  return true;
}

void Editor::enter(const Record& record) {
  const bool removes = record.kind == RecordKind::removal;
  const Record subject = removes ? table_.record(record.ends) : record;
  const Table::Probe found = table_.probe(subject.kind, subject.name);
  if (removes && !found.record) table_.fail_corrupt("a removal has no record");

  const std::uint64_t gain = std::uint64_t{!removes} - std::uint64_t{found.record.has_value()};
  totals_.live_records += gain;
  totals_.live_bytes += (removes ? 0 : record.bytes()) - (found.record ? found.record->bytes() : 0);
  if (found.bucket->load(relaxed) == format::bucket_unused) ++totals_.used_buckets;  // SYNC(writer)
  // SYNC(record)
  found.bucket->store(removes ? format::bucket_vacated : found.tag | record.offset, release);
  format::StringsHeader& header = table_.header();
  if (subject.kind == RecordKind::string) {
    header.strings.store(header.strings.load(relaxed) + gain, release);  // SYNC(rebuild)
  }
  header.indexed.store(record.offset + record.bytes(), release);  // SYNC(rebuild)
}

void Editor::schedule(const Record& record) {
  if (record.deadline == 0) return;
  preallocate_next_deadline();
  ++totals_.deadlines;
  heap().back() = {record.deadline, record.offset};
  std::ranges::push_heap(heap(), is_due_later);
}

std::optional<Record> Editor::earliest() {
  for (; totals_.deadlines != 0; --totals_.deadlines) {
    Record top = table_.record(heap().front().record);
    const std::optional<Record> live = table_.probe(top.kind, top.name).record;
    if (live && live->offset == top.offset) {
      table_.verify(top);
      top.deadline = std::max(top.deadline, heap().front().deadline);
      return top;
    }
    std::ranges::pop_heap(heap(), is_due_later);
  }
  return std::nullopt;
}

void Editor::postpone_earliest(DeadlineMs until) {
  std::ranges::pop_heap(heap(), is_due_later);
  heap().back().deadline = until;
  std::ranges::push_heap(heap(), is_due_later);
}

void Editor::rebuild(std::uint64_t end) {
  format::StringsHeader& header = table_.header();
  const std::uint64_t first = table_.layout().records();
  // SYNC(rebuild): readers that begin now leave the index alone, and the others begin again.
  header.indexed.store(first, seq_cst);
  header.rebuilds.fetch_add(1, seq_cst);
  header.commit.store(end, seq_cst);  // SYNC(record)
  for (Table::Bucket& bucket : table_.index()) {
    if (bucket.load(relaxed) != format::bucket_unused) bucket.store(format::bucket_unused, release);
  }
  header.strings.store(0, release);  // SYNC(rebuild)
  totals_.live_records = totals_.live_bytes = totals_.used_buckets = totals_.deadlines = 0;

  for (std::uint64_t offset = first; offset < end;) {
    const Record record = table_.record(offset);
    enter(record);
    offset += record.bytes();
  }
  for_each_indexed(table_, [&](const Record& record) { schedule(record); });
}

void Editor::restore(std::uint64_t end) {
  const StringsLayout& layout = table_.layout();
  const std::uint64_t kept = format::round_up(end, page_bytes);
  os::preallocate(table_.file(), 0, kept);
  // Pages that were set aside are cleared and kept, since a full disk might not give them back.
  const auto clear_from = [&](std::uint64_t from, std::uint64_t allocated_end,
                              std::uint64_t limit) {
    allocated_end = format::round_up(std::clamp(allocated_end, from, limit), page_bytes);
    os::punch(table_.file(), allocated_end, limit - allocated_end);
    if (allocated_end != from) os::preallocate(table_.file(), from, allocated_end - from);
    os::clear_bytes({table_.at(from), allocated_end - from});
    return allocated_end;
  };
  totals_.allocated_record_bytes =
      clear_from(end, layout.records() + totals_.allocated_record_bytes, layout.heap()) -
      layout.records();
  totals_.allocated_heap_bytes =
      clear_from(layout.heap(), layout.heap() + totals_.allocated_heap_bytes, layout.size()) -
      layout.heap();
  rebuild(end);
  preallocate_records(end, totals_.live_records);
}

void Editor::wipe_uncommitted() {
  const StringsLayout& layout = table_.layout();
  const std::uint64_t allocated =
      layout.records() + std::min(totals_.allocated_record_bytes, layout.capacity);
  const std::uint64_t end = table_.end();
  if (end < allocated) os::clear_bytes({table_.at(end), allocated - end});
}

}  // namespace shmq::keys
