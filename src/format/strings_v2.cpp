#include "format/strings_v2.hpp"

#include <array>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace shmq::format {
namespace {

// The file's first bytes. An index follows at 4096, and the records follow that.
struct V2Header {
  Identity identity;
  std::uint64_t seed, buckets, capacity, unused;
  std::uint64_t commit;  // Its low 40 bits are the records' end.
  std::uint64_t derived[4];
  Session session;
  std::uint64_t synced_end;
};
SHMQ_ASSERT_LAYOUT(V2Header, 120, (buckets, 40), (commit, 64), (session, 104), (synced_end, 112));

// Followed by the name and the value, padded to 8 bytes.
struct V2Record {
  static constexpr std::uint8_t removal = 3;

  std::uint64_t checksum;  // Of all that follows, seeded with the file's identity and the offset.
  std::uint32_t value_size;
  std::uint16_t name_size;
  std::uint8_t kind;  // A KeyRecordKind, or `removal`.
  std::uint8_t commits_with_next;
  std::uint64_t operand;  // The deadline. In a removal, the offset of the record that it ends.
};
SHMQ_ASSERT_LAYOUT(V2Record, 24, (kind, 14), (operand, 16));

class V2Reader {
 public:
  V2Reader(const os::File& file, std::uint64_t seed, std::uint64_t end)
      : file_(file), seed_(seed), end_(end) {}

  /// False unless a whole record lies there.
  bool read(std::uint64_t offset) {
    if (end_ - offset < sizeof front) return false;
    std::memcpy(&front, fetch(offset, sizeof front).data(), sizeof front);
    if (front.kind == 0 || front.kind > V2Record::removal || bytes() > end_ - offset ||
        front.name_size > limits::stream_name_bytes || front.value_size > limits::string_bytes) {
      return false;
    }
    const std::string_view all = fetch(offset, sizeof front + front.name_size + front.value_size);
    record = {.kind = static_cast<KeyRecordKind>(front.kind),
              .name = all.substr(sizeof front, front.name_size),
              .value = all.substr(sizeof front + front.name_size),
              .deadline = front.operand};
    return front.checksum == hash(all.substr(sizeof front.checksum), seed_ + offset);
  }
  [[nodiscard]] std::uint64_t bytes() const noexcept {
    return sizeof front + round_up(std::uint64_t{front.name_size} + front.value_size, 8);
  }

  V2Record front{};
  KeyContent record;

 private:
  std::string_view fetch(std::uint64_t offset, std::uint64_t size) {
    if (offset < start_ || offset + size > start_ + buffer_.size()) {
      buffer_.assign(std::max<std::uint64_t>(size, 64U << 10), '\0');
      file_.read_at(start_ = offset, std::as_writable_bytes(std::span(buffer_)));
    }
    return std::string_view(buffer_).substr(offset - start_, size);
  }

  const os::File& file_;
  std::uint64_t seed_;
  std::uint64_t end_;
  std::uint64_t start_ = 0;
  std::string buffer_;
};

}  // namespace

StringsV2Damage read_strings_v2(const os::File& file, Session session, IfDamaged if_damaged,
                                const std::function<void(const KeyContent&)>& visit) {
  V2Header header{};
  file.read_start(std::as_writable_bytes(std::span(&header, 1)));
  const std::uint64_t size = file.status().size / 8 * 8;
  if (!std::has_single_bit(header.buckets) || size < page_bytes ||
      header.buckets > (size - page_bytes) / 8) {
    return {"it is shorter than its header says", size};
  }
  StringsV2Damage damage;
  const auto note = [&](Fault fault) { damage.fault = damage.fault ? damage.fault : fault; };
  const std::uint64_t first = page_bytes + 8 * header.buckets;
  std::uint64_t end = Bits<0, 40>::get(header.commit);
  if (end < first || end > size || end % 8 != 0) {
    note("its records end at an impossible place");
    end = size;
  }
  const bool may_be_cut = session != 0 && header.session != 0 && header.session != session;
  const std::uint64_t sure_end = may_be_cut ? header.synced_end : end;
  if (sure_end > end) note("records that were synced are missing");

  V2Reader reader(file, header.identity.file, end);
  std::set<std::uint64_t> live;  // Offsets.
  std::array<std::unordered_map<std::string, std::uint64_t>, 2> latest;
  for (std::uint64_t offset = first; offset < end;) {
    bool is_whole = reader.read(offset);
    if (is_whole && reader.front.commits_with_next != 0 && offset >= sure_end)
      is_whole = reader.read(offset + reader.bytes()) && reader.read(offset);
    if (!is_whole && offset >= sure_end) break;
    if (!is_whole) {
      note("a record is malformed or fails its checksum");
      damage.lost_bytes += 8;
    } else if (reader.front.kind == V2Record::removal) {
      live.erase(reader.front.operand);
    } else {
      auto& names = latest[reader.record.kind == KeyRecordKind::timer ? 1 : 0];
      live.erase(std::exchange(names[std::string(reader.record.name)], offset));
      live.insert(live.end(), offset);
    }
    offset += is_whole ? reader.bytes() : 8;
  }
  if (damage.fault != nullptr && if_damaged == IfDamaged::visit_nothing) return damage;
  for (const std::uint64_t offset : live) {
    if (reader.read(offset)) visit(reader.record);
  }
  return damage;
}

}  // namespace shmq::format
