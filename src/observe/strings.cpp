#include "observe/strings.hpp"

#include <unordered_map>

#include "format/hash.hpp"
#include "observe/key_view.hpp"
#include "os/clock.hpp"

namespace shmq::observe {
namespace {

using format::KeyOffset;
using format::KeyRecord;
using format::KeyRecordKind;
using format::StringsHeader;

using StringsFront = Copy<StringsHeader, offsetof(StringsHeader, reader_slots)>;

class Replay {
 public:
  Replay(const os::File& file, const StringsHeader& header, std::uint64_t end, Depth depth)
      : window_(file, 0, end), seed_(header.identity.file), end_(end), depth_(depth) {}

  /// Returns the record's size, or zero if none that is whole lies there.
  std::uint64_t take(std::uint64_t offset, StringsImage& image) {
    if (end_ - offset < sizeof(KeyRecord)) return 0;
    const KeyRecord front = window_.as<KeyRecord>(offset);
    const std::uint64_t content = std::uint64_t{front.name_size} + front.value_size;
    if (front.kind < KeyRecordKind::string || front.kind > KeyRecordKind::removal ||
        front.name_size > limits::stream_name_bytes || front.value_size > limits::string_bytes ||
        format::key_record_bytes(content) > end_ - offset) {
      return 0;
    }
    constexpr std::size_t skipped = sizeof front.checksum;
    if (depth_ == Depth::verify &&
        front.checksum !=
            format::hash(window_.at(offset + skipped, sizeof front - skipped + content),
                         seed_ + offset)) {
      return 0;
    }
    if (front.kind == KeyRecordKind::removal) {
      image.live.erase(front.operand);
    } else {
      const auto* const start =
          reinterpret_cast<const char*>(window_.at(offset + sizeof front, front.name_size).data());
      std::string name(start, front.name_size);
      image.live.erase(
          std::exchange(latest_[front.kind == KeyRecordKind::timer ? 1 : 0][name], offset));
      image.live.emplace_hint(
          image.live.end(), offset,
          StringRecord{front.kind, std::move(name), front.value_size, front.operand});
    }
    return format::key_record_bytes(content);
  }

 private:
  Window window_;
  std::uint64_t seed_;
  std::uint64_t end_;
  Depth depth_;
  std::array<std::unordered_map<std::string, std::uint64_t>, 2> latest_;
};

// The index can be judged only if it covered every record, and nothing was written meanwhile.
bool index_is_wrong(const os::File& file, const StringsHeader& header, const StringsImage& image) {
  auto buckets = copy_array<std::uint64_t>(file, sizeof header, header.buckets);
  const StringsFront after(file, 0);
  const std::uint64_t end = KeyOffset::get(peek(header.commit));
  if (peek(header.indexed) != end || peek(after->indexed) != end ||
      KeyOffset::get(peek(after->commit)) != end ||
      peek(after->rebuilds) != peek(header.rebuilds)) {
    return false;
  }
  const auto misplaced = [&](std::uint64_t bucket) {
    const auto found = image.live.find(KeyOffset::get(bucket));
    if (found == image.live.end()) return true;
    const std::uint64_t seed = header.seed + static_cast<std::uint8_t>(found->second.kind);
    return bucket - found->first != format::KeyTag::put(format::hash(found->second.name, seed));
  };
  std::erase_if(buckets, [](std::uint64_t bucket) { return bucket <= format::bucket_vacated; });
  return buckets.size() != image.live.size() || std::ranges::any_of(buckets, misplaced);
}

StringsImage replay(const ObservedStore& observed, const os::File& file, Depth depth) {
  // Read before the header, so that it is not ahead of the records' end.
  const auto indexed = copy_value<std::uint64_t>(file, offsetof(StringsHeader, indexed));
  const StringsFront header(file, 0);
  const format::StringsLayout layout{header->buckets, header->capacity};
  const std::uint64_t size = file.status().size;
  require(layout.is_possible() && size >= layout.records(), "it is shorter than its header says");
  StringsImage image;
  const auto note = [&](const char* fault) {
    if (depth == Depth::quick) throw Damage{fault};
    if (image.fault.empty()) image.fault = fault;
  };
  if (size < layout.size()) note("it is shorter than its header says");
  if (peek(header->retired) != 0) note("it is marked as replaced");
  std::uint64_t end = KeyOffset::get(peek(header->commit));
  if (end < layout.records() || end > std::min(size, layout.heap()) || end % 8 != 0) {
    note("its records end at an impossible place");
    end = std::min(size, layout.heap()) / 8 * 8;
  }
  // Past `sure_end`, recovery takes a broken record for one that a power loss has cut short.
  const bool is_unrecovered = observed.awaits_recovery(peek(header->session));
  const std::uint64_t sure_end =
      is_unrecovered && peek(header->session) != 0 ? peek(header->synced_end) : end;
  if (sure_end > end) note("records that were synced are missing");
  bool index_ends_well = indexed == end;
  Replay records(file, *header, end, depth);
  for (std::uint64_t offset = layout.records(); offset < end;) {
    index_ends_well = index_ends_well || offset == indexed;
    const std::uint64_t bytes = records.take(offset, image);
    if (bytes == 0) {
      if (offset >= sure_end) break;
      note("a record is malformed or fails its checksum");
      image.lost_bytes += 8;
    }
    offset += std::max<std::uint64_t>(bytes, 8);
  }
  if (depth == Depth::verify && image.fault.empty() && !is_unrecovered &&
      (!index_ends_well || index_is_wrong(file, *header, image))) {
    note("its index disagrees with its records");
  }
  return image;
}

}  // namespace

// A file that has lost its name is punched out, and then looks damaged.
StringsImage read_strings(const ObservedStore& observed, const os::File& file, Depth depth) {
  format::check_identity(file, FileKind::strings, 0);
  try {
    StringsImage image = replay(observed, file, depth);
    if (image.fault.empty() || file.status().links != 0) return image;
  } catch (const Damage&) {
    if (file.status().links != 0) throw;
  }
  throw Overtaken{};
}

std::vector<KeyView> describe_strings(const ObservedStore& observed) {
  std::vector<KeyView> views;
  KeyView whole;
  whole.name = whole.file = format::strings_file_name;
  whole.type = KeyType::string;
  const bool is_sound = try_to_read(whole, [&] {
    const auto file = observed.folder().open(format::strings_file_name);
    if (!file) return;
    whole.memory_bytes = file->status().memory;
    check_store(observed, format::check_identity(*file, FileKind::strings, 0));
    if (observed.awaits_recovery(peek(StringsFront(*file, 0)->session))) {
      whole.condition = KeyView::Condition::awaits_recovery;
      return;
    }
    const std::uint64_t now_ms = os::wall_ms();
    for (auto& [offset, record] : read_strings(observed, *file, Depth::quick).live) {
      if (record.kind != KeyRecordKind::string ||
          (record.deadline != 0 && record.deadline < now_ms))
        continue;
      KeyView& view = views.emplace_back(whole);
      view.length = record.value_size;
      view.memory_bytes = format::key_record_bytes(record.name.size() + record.value_size);
      view.name = std::move(record.name);
      if (record.deadline != 0) view.deadline = time_at(record.deadline);
    }
  });
  if (!is_sound) views = {whole};
  return views;
}

}  // namespace shmq::observe
