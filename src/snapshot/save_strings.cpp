#include "snapshot/save_strings.hpp"

#include <bit>

namespace shmq::snapshot {
namespace {

using format::KeyOffset;
using format::KeyTag;
using keys::RecordKind;

// Each pass indexes the names of one range of hashes, in 16 MiB at most.
constexpr std::uint64_t records_per_pass = std::uint64_t{1} << 20;

// A removal has no name of its own, so this returns the record that it removes.
keys::Record subject_of(const keys::Table& table, const keys::Record& record) {
  return record.kind == RecordKind::removal ? table.record(record.ends) : record;
}

}  // namespace

void for_each_string(const keys::Table& table, std::uint64_t end,
                     const std::function<void(const keys::Record&)>& visit) {
  const auto for_each_record = [&](const auto& step) {
    for (std::uint64_t offset = table.layout().records(); offset < end;) {
      const keys::Record record = table.record(offset);
      step(record);
      offset += record.bytes();
    }
  };
  std::uint64_t records = 0;
  // A damaged record could hide a string, or bring back an older value.
  for_each_record([&](const keys::Record& record) {
    table.verify(record);
    ++records;
  });
  const std::uint64_t passes = records / records_per_pass + 1;
  std::vector<std::uint64_t> buckets(std::bit_ceil(2 * (records / passes) + 2));

  for (std::uint64_t pass = 0; pass < passes; ++pass) {
    // Each bucket leads to the last record about a name, which may be its removal.
    std::ranges::fill(buckets, 0);
    for_each_record([&](const keys::Record& record) {
      const keys::Record subject = subject_of(table, record);
      if (subject.kind != RecordKind::string) return;
      const std::uint64_t hash = table.hash(subject.kind, subject.name);
      if ((hash >> 48) % passes != pass) return;
      const std::uint64_t tag = KeyTag::put(hash >> 24);
      for (std::uint64_t step = 0; step < buckets.size(); ++step) {
        std::uint64_t& bucket = buckets[(hash + step) & (buckets.size() - 1)];
        if (bucket == 0 ||
            (bucket - KeyOffset::get(bucket) == tag &&
             subject_of(table, table.record(KeyOffset::get(bucket))).name == subject.name)) {
          bucket = tag | record.offset;
          return;
        }
      }
      table.fail_corrupt("its names do not spread");
    });
    for (const std::uint64_t bucket : buckets) {
      if (bucket == 0) continue;
      const keys::Record record = table.record(KeyOffset::get(bucket));
      if (record.kind == RecordKind::string) visit(record);
    }
  }
}

}  // namespace shmq::snapshot
