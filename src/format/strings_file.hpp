// The files that hold a store's strings, and the timers of its streams and lists.
//
// The file `strings` is the root: it says which table is current, and holds the hazard slots. A
// table is a file of its own, with a header, a tree of deadlines, an index, the records that it has
// inherited from the table before it, and then a chain of commits. The records and the chain are
// the truth, and never change once they count. The index and the tree derive from them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include <shmq/keys.hpp>

#include "format/hash.hpp"
#include "format/identity.hpp"
#include "format/shared.hpp"
#include "format/store_file.hpp"

namespace shmq::format {

// Records.

/// Each kind has names of its own.
enum class KeyRecordKind : std::uint8_t {
  string = 1,
  timer = 2,          // The log of this name expires no sooner than the deadline.
  pending_timer = 3,  // Its name is unique. Its value is its maker's ID and a log's name.
};

/// What a record says, wherever its bytes are.
struct KeyContent {
  KeyRecordKind kind = KeyRecordKind::string;
  std::string_view name{};
  std::string_view value{};
  std::uint64_t deadline = 0;  // Wall-clock milliseconds, or zero.
};

/// A view of a record, or of none. A record is a checksum of 4 bytes, which covers all that follows
/// up to the value's end; a word of the fields below; a deadline of 8 bytes if it has one; the
/// name; and the value. It is padded to 8 bytes.
///
/// The view keeps its own copy of the word, so what has been checked cannot change. It is two words
/// long so that it stays in registers.
class KeyRecord {
 public:
  using ValueSize = Bits<0, 32>;
  using NameSize = Bits<32, 16>;
  using Kind = Bits<48, 8>;
  using HasDeadline = Bits<56, 1>;
  using IsRemoval = Bits<57, 1>;
  using CommitGoesOn = Bits<58, 1>;  // The next record is of the same commit.
  static constexpr std::uint64_t word_offset = 4;
  static constexpr std::uint64_t header_bytes = 12;

  constexpr KeyRecord() = default;
  constexpr KeyRecord(const std::byte* start, std::uint64_t word) noexcept
      : start_(start), word_(word) {}
  /// Only `header_bytes` need be readable, until is_possible() and bytes() have been checked.
  explicit KeyRecord(const std::byte* start) noexcept
      : KeyRecord(start, read<std::uint64_t>(start + word_offset)) {}

  static constexpr std::uint64_t bytes_for(std::uint64_t word) noexcept {
    return round_up(name_offset(word) + NameSize::get(word) + ValueSize::get(word), 8);
  }
  static constexpr std::uint64_t name_offset(std::uint64_t word) noexcept {
    return header_bytes + 8 * HasDeadline::get(word);
  }

  explicit operator bool() const noexcept { return start_ != nullptr; }
  [[nodiscard]] const std::byte* start() const noexcept { return start_; }
  [[nodiscard]] std::uint64_t word() const noexcept { return word_; }
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_for(word_); }
  [[nodiscard]] bool is_possible() const noexcept {
    return kind() >= KeyRecordKind::string && kind() <= KeyRecordKind::pending_timer &&
           NameSize::get(word_) <= limits::stream_name_bytes &&
           ValueSize::get(word_) <= limits::string_bytes;
  }

  [[nodiscard]] KeyRecordKind kind() const noexcept {
    return static_cast<KeyRecordKind>(Kind::get(word_));
  }
  [[nodiscard]] bool is_removal() const noexcept { return IsRemoval::get(word_) != 0; }
  [[nodiscard]] bool ends_commit() const noexcept { return CommitGoesOn::get(word_) == 0; }
  /// Zero if it has none, and also for a view of no record.
  [[nodiscard]] std::uint64_t deadline() const noexcept {
    return HasDeadline::get(word_) != 0 ? read<std::uint64_t>(start_ + header_bytes) : 0;
  }
  [[nodiscard]] std::string_view name() const noexcept {
    return {reinterpret_cast<const char*>(start_ + name_offset(word_)), NameSize::get(word_)};
  }
  [[nodiscard]] std::string_view value() const noexcept {
    return {name().data() + name().size(), ValueSize::get(word_)};
  }
  [[nodiscard]] KeyContent content() const noexcept {
    return {kind(), name(), value(), deadline()};
  }

  [[nodiscard]] std::uint32_t checksum() const noexcept { return read<std::uint32_t>(start_); }
  [[nodiscard]] std::uint32_t right_checksum() const noexcept {
    const auto* const end = reinterpret_cast<const std::byte*>(value().data() + value().size());
    return static_cast<std::uint32_t>(hash({start_ + word_offset, end}));
  }
  [[nodiscard]] bool is_intact() const noexcept { return checksum() == right_checksum(); }

 private:
  template <class T>
  static T read(const std::byte* from) noexcept {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }

  const std::byte* start_ = nullptr;
  std::uint64_t word_ = 0;
};

inline std::uint64_t hash_key(std::uint64_t seed, KeyRecordKind kind,
                              std::string_view name) noexcept {
  return hash(name, seed + static_cast<std::uint8_t>(kind));
}

// Commits.

/// What the records that count add up to.
struct KeyTotals {
  using Count = Bits<0, 28>;
  using Words = Bits<28, 36>;

  std::uint64_t strings = 0;
  std::uint64_t timers = 0;
  std::uint64_t bytes = 0;
  std::uint64_t removal_bytes = 0;  // What it would take to remove them one by one.

  static constexpr KeyTotals decode(Pair pair) noexcept {
    return {Count::get(pair.low), Count::get(pair.high), 8 * Words::get(pair.low),
            8 * Words::get(pair.high)};
  }
  [[nodiscard]] constexpr Pair encode() const noexcept {
    return {Count::put(strings) | Words::put(bytes / 8),
            Count::put(timers) | Words::put(removal_bytes / 8)};
  }
  [[nodiscard]] constexpr std::uint64_t records() const noexcept { return strings + timers; }
  /// Whether a table of this capacity can have them. No record has fewer than 16 bytes.
  [[nodiscard]] constexpr bool are_possible(std::uint64_t capacity) const noexcept {
    constexpr std::uint64_t commit_bytes = 24;
    return bytes <= capacity && 16 * records() <= bytes &&
           removal_bytes <= bytes + commit_bytes * records();
  }

  /// A difference of totals may be negative, in unsigned arithmetic.
  friend constexpr KeyTotals operator+(const KeyTotals& one, const KeyTotals& other) noexcept {
    return {one.strings + other.strings, one.timers + other.timers, one.bytes + other.bytes,
            one.removal_bytes + other.removal_bytes};
  }
};

/// Followed by its records.
struct KeyCommit {
  Shared<std::uint64_t> next;  // A KeyLink. Any peer, by CAS.
  Pair totals;                 // KeyTotals, with this commit's records.
};
SHMQ_ASSERT_LAYOUT(KeyCommit, 24, (totals, 8));

/// What follows a commit: nothing yet, another commit, or a seal that names the next table.
struct KeyLink {
  using Target = Bits<0, 36>;  // In units of 8 bytes.
  using Extra =
      Bits<36, 28>;  // A count of fences, the next commit's checksum, or a table's ID or 0.
  static constexpr std::uint64_t seal = 8;

  std::uint64_t word = 0;

  static constexpr KeyLink to(std::uint64_t offset, std::uint64_t extra) noexcept {
    return {Target::put(offset / 8) | Extra::put(extra)};
  }
  [[nodiscard]] constexpr std::uint64_t offset() const noexcept { return 8 * Target::get(word); }
  [[nodiscard]] constexpr std::uint32_t extra() const noexcept { return Extra::get32(word); }
  [[nodiscard]] constexpr bool is_commit() const noexcept { return offset() > seal; }
  [[nodiscard]] constexpr bool is_seal() const noexcept { return offset() == seal; }
};

/// `content` starts as the table's KeyTableHeader::incarnation(), and takes in each record.
constexpr std::uint64_t digest_key_record(std::uint64_t content, std::uint32_t checksum) noexcept {
  return (content ^ checksum) * 0x9e3779b97f4a7c15 + 1;
}
inline KeyLink link_to_commit(std::uint64_t offset, std::uint64_t content, Pair totals) noexcept {
  return KeyLink::to(offset, hash(std::as_bytes(std::span(&totals, 1)), content + offset));
}

/// The end of the commit that a link leads to, or zero unless that is whole. `record_at` gives the
/// record at an offset, or none.
template <class RecordAt>
std::uint64_t end_of_commit(KeyLink link, std::uint64_t content, Pair totals, RecordAt record_at) {
  for (std::uint64_t offset = link.offset() + sizeof(KeyCommit);;) {
    const KeyRecord record = record_at(offset);
    if (!record) return 0;
    content = digest_key_record(content, record.checksum());
    offset += record.bytes();
    if (record.ends_commit())
      return link_to_commit(link.offset(), content, totals).word == link.word ? offset : 0;
  }
}

// Tables.

/// A word of the index. It is unused unless it has the table's lap.
struct KeyBucket {
  using Offset = Bits<0, 36>;  // In units of 8 bytes.
  using HasDeadline = Bits<36, 1>;
  using IsRemoval = Bits<37, 1>;
  using SharesCommit = Bits<38, 1>;  // Its commit has other records too.
  using Tag = Bits<39, 17>;          // The lowest bits of the name's hash.
  using Lap = Bits<56, 8>;

  /// What a table's buckets have in Lap. Never zero.
  static constexpr std::uint64_t lap_of(std::uint64_t laps) noexcept { return laps % Lap::max + 1; }
};

/// A word that says that no deadline below it in the tree is nearer: see keys/deadlines.hpp.
struct DeadlineBound {
  using Ms = Bits<0, 44>;  // Zero if there is no deadline.
  using IsUnderReview = Bits<44, 1>;
  using Reviews = Bits<45, 19>;  // Wraps.
};

/// Reverses the low `bits` of a number. Counting through such numbers covers their range evenly at
/// every moment.
///
/// The index is in the order of the hashes. Whatever removes or hands out strings must not follow
/// that order, or the strings that are left, or that are set again, would all have their homes in
/// one part of a smaller index, and form one long run there.
constexpr std::uint64_t reverse_bits(std::uint64_t number, int bits) noexcept {
  number = __builtin_bswap64(number);
  number = (number & 0x0f0f0f0f0f0f0f0f) << 4 | (number >> 4 & 0x0f0f0f0f0f0f0f0f);
  number = (number & 0x3333333333333333) << 2 | (number >> 2 & 0x3333333333333333);
  number = (number & 0x5555555555555555) << 1 | (number >> 1 & 0x5555555555555555);
  return number >> 1 >> (63 - bits);
}
static_assert(reverse_bits(0b00110, 5) == 0b01100 && reverse_bits(1, 0) == 0);

/// Where the parts of a table lie.
struct KeyTableLayout {
  static constexpr std::uint64_t header_bytes = 256;
  static constexpr std::uint64_t min_buckets = 1024;
  static constexpr std::uint64_t max_buckets = KeyTotals::Count::max + 1;
  static constexpr std::uint64_t max_capacity = 8 * (KeyLink::Target::max + 1);
  static constexpr std::uint64_t buckets_per_leaf = 16;
  static constexpr std::uint64_t children = 8;  // Those of node n start at n * children + 1.

  std::uint64_t buckets = 0;   // A power of two.
  std::uint64_t capacity = 0;  // The most that the file may grow to.

  [[nodiscard]] constexpr bool is_possible() const noexcept {
    return std::has_single_bit(buckets) && buckets >= min_buckets && buckets <= max_buckets &&
           std::has_single_bit(capacity) && capacity > records() && capacity <= max_capacity;
  }
  [[nodiscard]] constexpr std::uint64_t first_leaf() const noexcept {
    return (buckets / buckets_per_leaf + children - 3) / (children - 1);
  }
  [[nodiscard]] constexpr std::uint64_t nodes() const noexcept {
    return first_leaf() + buckets / buckets_per_leaf;
  }
  /// Leaves that are neighbours in the tree cover buckets that lie far apart: see reverse_bits().
  [[nodiscard]] constexpr std::uint64_t leaf_of(std::uint64_t bucket) const noexcept {
    return first_leaf() +
           reverse_bits(bucket / buckets_per_leaf, std::countr_zero(buckets / buckets_per_leaf));
  }
  [[nodiscard]] constexpr std::uint64_t first_bucket_of(std::uint64_t leaf) const noexcept {
    return buckets_per_leaf *
           reverse_bits(leaf - first_leaf(), std::countr_zero(buckets / buckets_per_leaf));
  }
  [[nodiscard]] constexpr std::uint64_t index() const noexcept {
    return round_up(header_bytes + 8 * nodes(), 128);
  }
  [[nodiscard]] constexpr std::uint64_t records() const noexcept { return index() + 8 * buckets; }
};

using KeyTableId = std::uint32_t;  // Fits KeyLink::Extra. Zero is no table.

/// A table is used again and again, each time for one lap. Whoever prepares a lap has the table to
/// itself, and sets every word from `laps` on.
struct alignas(64) KeyTableHeader {
  Identity identity;  // Its `store` is the root's `file`.
  KeyTableLayout layout;
  Shared<std::uint64_t> allocated;  // The file has pages up to here. Any peer raises it.
  Shared<std::uint64_t> laps;

  alignas(64) KeyCommit origin;  // The chain starts here. Its totals are those inherited.
  Shared<std::uint64_t> parent;  // The incarnation() of the table that it inherits from.
  // The last commit that is known to be on the disk, or KeyLink::seal. Stored after a sync.
  Shared<std::uint64_t> synced;
  // The parent's buckets below `low` are copied, to the bytes below `high`. Any peer, by CAS.
  alignas(16) SharedPair copied;

  alignas(64) Shared<std::uint64_t> taken;  // The end of the reserved bytes. Any peer, by CAS.
  Shared<std::uint64_t> applied;            // The last commit in the index. Any peer, by CAS.
  Shared<std::uint64_t> names;  // No more buckets than this will be used. Any peer adds.
  std::byte reserved[104];

  [[nodiscard]] std::uint64_t incarnation() const noexcept {
    return identity.file + laps.load(relaxed);  // It is constant while the table is pinned.
  }
};
SHMQ_ASSERT_LAYOUT(KeyTableHeader, KeyTableLayout::header_bytes, (layout, 32), (allocated, 48),
                   (laps, 56), (origin, 64), (parent, 88), (synced, 96), (copied, 112),
                   (taken, 128), (applied, 136), (names, 144));
inline constexpr std::uint64_t origin_offset = offsetof(KeyTableHeader, origin);

// The root.

/// The root's word for its tables. A hazard slot pins with the same word.
struct KeyTables {
  using Current = Bits<0, 28>;
  using Other = Bits<28, 28>;
  using IsCopying = Bits<56, 1>;
  /// Only in a hazard slot: its owner gives the table pages, and does not mind if it is reused.
  using OnlyAllocates = Bits<57, 1>;

  KeyTableId current = 0;
  KeyTableId other = 0;  // The parent while `is_copying`. Otherwise a spare, or zero.
  bool is_copying = false;

  static constexpr KeyTables decode(std::uint64_t word) noexcept {
    return {Current::get32(word), Other::get32(word), IsCopying::get(word) != 0};
  }
  [[nodiscard]] constexpr std::uint64_t encode() const noexcept {
    return Current::put(current) | Other::put(other) | IsCopying::put(is_copying ? 1 : 0);
  }
  [[nodiscard]] constexpr bool reads(KeyTableId id) const noexcept {
    return id == current || (is_copying && id == other);
  }
};

struct KeyHazardSlot {
  Shared<PeerId> owner;          // Taken by CAS; freed by its owner, or by any peer if that died.
  Shared<std::uint64_t> tables;  // KeyTables. Set by the owner.
};
SHMQ_ASSERT_LAYOUT(KeyHazardSlot, 16, (tables, 8));
inline constexpr std::uint32_t first_key_hazards = 128;

struct StringsRoot {
  Identity identity;
  std::uint64_t seed;                  // Of the names' hashes.
  Shared<Session> session;             // When the root was made or recovered; zero in memory.
  Shared<std::uint32_t> hazard_limit;  // How many hazard slots have pages. Any peer raises it.
  Shared<std::uint32_t> file_limit;    // The `files` from here on are zero. Any peer raises it.

  alignas(64) Shared<std::uint64_t> tables;  // KeyTables. Any peer, by CAS.
  Shared<std::uint64_t> fences;              // Any peer adds.

  alignas(64) Shared<std::uint64_t> synced_tables;  // `tables` as it was before a sync.
  Shared<std::uint64_t> patience;  // Further waste to allow while a large write is under way.
  Shared<std::uint32_t> last_id;   // Any peer adds.

  alignas(256) Shared<KeyTableId> files[448];  // The tables that may exist. Any peer, by CAS.
  KeyHazardSlot hazards[limits::pins_per_stream];
};
SHMQ_ASSERT_LAYOUT(StringsRoot, 2048 + 16 * limits::pins_per_stream, (seed, 32), (session, 40),
                   (hazard_limit, 48), (file_limit, 52), (tables, 64), (fences, 72),
                   (synced_tables, 128), (patience, 136), (last_id, 144), (files, 256),
                   (hazards, 2048));

}  // namespace shmq::format
