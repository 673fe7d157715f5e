// One strings file, as its readers see it. They take no lock and never wait.
//
// A record counts once the commit word has passed it. The index follows, so a reader asks the index
// and then goes through the records that it does not cover yet: those of one commit at most, unless
// the index is being rebuilt.
//
// SYNC(admission): a writer puts its name's tag in the commit word, then reads the clock and the
// directory, and commits by a CAS that expects the tag. Whoever is about to act on that name being
// free clears the tag first. So one of the two sees the other, and neither waits.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "format/hash.hpp"
#include "format/strings_file.hpp"
#include "os/clock.hpp"
#include "os/mapping.hpp"
#include "peers/peer.hpp"

namespace shmq::keys {

using RecordKind = format::KeyRecordKind;

/// Wall-clock milliseconds. A key expires once they are past its deadline; zero means never.
using DeadlineMs = std::uint64_t;

constexpr bool is_past(DeadlineMs deadline, std::uint64_t now_ms) noexcept {
  return deadline != 0 && deadline < now_ms;
}

/// The views are into the table, or into the caller's memory before it is appended.
struct Record {
  RecordKind kind = RecordKind::string;
  std::string_view name{};
  std::string_view value{};
  DeadlineMs deadline = 0;
  std::uint64_t offset = 0;
  std::uint64_t ends = 0;  // For a removal: the offset of the record that it ends.

  [[nodiscard]] std::uint64_t bytes() const noexcept {
    return format::key_record_bytes(name.size() + value.size());
  }
};

/// Scans go by the top bits of the names' hashes, which outlast any change of the table's size.
using Place = format::Bits<16, 48>;
inline constexpr std::uint64_t places = Place::max + 1;

class Table {
 public:
  using Bucket = format::Shared<std::uint64_t>;

  /// The layout has been checked against the file.
  Table(os::File file, format::StringsLayout layout);

  [[nodiscard]] const os::File& file() const noexcept { return file_; }
  [[nodiscard]] os::Inode inode() const noexcept { return inode_; }
  [[nodiscard]] const format::StringsLayout& layout() const noexcept { return layout_; }
  [[nodiscard]] std::byte* at(std::uint64_t offset) const noexcept {
    return mapping_.data() + offset;
  }
  [[nodiscard]] format::StringsHeader& header() const noexcept {
    return *reinterpret_cast<format::StringsHeader*>(at(0));
  }
  [[nodiscard]] std::span<Bucket> index() const noexcept {
    return {reinterpret_cast<Bucket*>(&header() + 1), layout_.buckets};
  }
  /// Gives the file whatever pages a copy has cost it: see os::restore_allocation().
  void restore_allocation() const;
  /// Looks at the disk at most once a second: see Peer::guard_if_nearly_full().
  void guard_against_full_disk(const peers::Peer& peer) const;

  [[nodiscard]] std::uint64_t hash(RecordKind kind, std::string_view name) const noexcept {
    return format::hash(name, header().seed + static_cast<std::uint8_t>(kind));
  }
  /// What a writer puts in the commit word to announce this name. Never zero.
  [[nodiscard]] std::uint64_t admission_tag(std::string_view name) const noexcept {
    return format::KeyTag::put(hash(RecordKind::string, name) | 1);
  }

  /// The end of the committed records.
  [[nodiscard]] std::uint64_t end() const;
  /// Throws Errc::corrupt unless a record can lie there.
  [[nodiscard]] Record record(std::uint64_t offset) const {
    if (const std::optional<Record> found = parse(offset)) return *found;
    fail_corrupt("a record is malformed");
  }
  [[nodiscard]] std::uint64_t checksum(const Record& record) const noexcept;
  /// Throws Errc::corrupt unless its checksum is right.
  void verify(const Record& record) const;
  /// Where the run of whole commits from the first one ends, or `limit` if it gets that far.
  [[nodiscard]] std::uint64_t valid_end(std::uint64_t limit) const noexcept;

  struct Probe {
    std::optional<Record> record;
    Bucket* bucket = nullptr;  // The record's, or else where one would go.
    std::uint64_t tag = 0;
  };
  /// Looks in the index alone, and not at the records that it does not cover yet.
  [[nodiscard]] Probe probe(RecordKind kind, std::string_view name) const;

  /// The name's record at some moment during the call, expired or not.
  [[nodiscard]] std::optional<Record> find(RecordKind kind, std::string_view name) const;
  /// Adds the strings from place `from` on, about `count` of them, and returns where it stopped.
  std::uint64_t scan(std::uint64_t from, std::size_t count, std::vector<Record>& into) const;
  /// Counts expired strings too.
  [[nodiscard]] std::uint64_t count_strings() const;
  /// Makes a writer that has announced this name start again.
  void abort_create(std::string_view name) const noexcept;

  [[noreturn]] void fail_corrupt(const char* fault) const {
    format::fail_corrupt(file_.path(), FileKind::strings, fault);
  }

 private:
  [[nodiscard]] std::optional<Record> parse(std::uint64_t offset) const noexcept;
  [[nodiscard]] std::uint64_t home(std::uint64_t hash) const noexcept { return hash >> shift_; }
  template <class AskIndex, class Amend>
  void read(AskIndex ask_index, Amend amend) const;

  os::File file_;
  os::Inode inode_;
  format::StringsLayout layout_;
  unsigned shift_;
  os::Mapping mapping_;
  mutable std::atomic<os::Instant> next_guard_{};  // Relaxed: it only steers timing.
};

}  // namespace shmq::keys
