// One table of strings: its chain of commits, and the index and deadlines that derive from it.
//
// A commit counts once the link of the one before leads to it. Any peer then applies it, which is
// to put its records in the index and to advance `applied`. So commits are applied in order, and a
// writer that dies or pauses after its commit holds nobody up.
//
// A name keeps its bucket for the whole lap, even once it is removed, and a bucket never has the
// same word twice. SYNC(record): an applier reads the bucket, checks that the commit is still the
// next to apply, and swaps the bucket. If it is late, the bucket has changed and the CAS fails.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "keys/deadlines.hpp"
#include "os/mapping.hpp"
#include "peers/peer.hpp"

namespace shmq::keys {

using format::KeyBucket;
using format::KeyLink;
using format::KeyTotals;
using Record = format::KeyRecord;
using RecordKind = format::KeyRecordKind;

/// What a record is about.
struct Key {
  RecordKind kind;
  std::string_view name;
  std::uint64_t hash;
};

/// The last commit of a chain, and its link as it was read.
struct ChainEnd {
  std::uint64_t offset = 0;
  KeyLink link;
};

/// Thread-safe. The caller has the table pinned.
class Table : boost::noncopyable {
 public:
  using Bucket = format::Shared<std::uint64_t>;

  /// The layout has been checked.
  Table(peers::Peer& peer, const os::File& file, std::string file_name, format::KeyTableId id,
        format::KeyTableLayout layout, std::uint64_t seed);

  [[nodiscard]] format::KeyTableId id() const noexcept { return id_; }
  [[nodiscard]] const format::KeyTableLayout& layout() const noexcept { return layout_; }
  [[nodiscard]] std::byte* at(std::uint64_t offset) const noexcept {
    return mapping_.data() + offset;
  }
  [[nodiscard]] format::KeyTableHeader& header() const noexcept {
    return *reinterpret_cast<format::KeyTableHeader*>(at(0));
  }
  /// A table keeps no descriptor, since an idle process may have it mapped for long.
  [[nodiscard]] os::File open() const;

  /// How far the file may be touched.
  [[nodiscard]] std::uint64_t allocated() const noexcept {
    return std::min(header().allocated.load(acquire), layout_.capacity);  // SYNC(limit)
  }
  /// Gives the file pages up to `end`, or up to its capacity.
  void allocate(std::uint64_t end) const;
  /// Gives the file whatever pages a copy has cost it: see os::restore_allocation().
  void restore_allocation(const os::File& file) const;
  /// Starts the chain afresh, behind room for the records that it inherits.
  void begin_chain(const KeyTotals& inherited, std::uint64_t parent) const noexcept;
  void clear_index() const noexcept;

  // Records and commits. Those without `try_` throw Errc::corrupt unless one can lie there.

  [[nodiscard, gnu::always_inline]] Record try_record(std::uint64_t offset) const noexcept {
    const std::uint64_t end = allocated();
    if (offset < records_ || offset + Record::header_bytes > end) [[unlikely]]
      return {};
    const Record found(at(offset));
    return found.is_possible() && offset + found.bytes() <= end ? found : Record();
  }
  [[nodiscard, gnu::always_inline]] Record record(std::uint64_t offset) const {
    const Record found = try_record(offset);
    if (!found) [[unlikely]]
      fail_corrupt("a record is malformed");
    return found;
  }
  [[nodiscard]] bool can_be_commit(std::uint64_t offset) const noexcept {
    return offset == format::origin_offset || (offset % 8 == 0 && offset >= records_ &&
                                               offset <= allocated() - sizeof(format::KeyCommit));
  }
  [[nodiscard]] format::KeyCommit& commit(std::uint64_t offset) const {
    if (!can_be_commit(offset)) [[unlikely]]
      fail_corrupt("a commit is out of place");
    return *reinterpret_cast<format::KeyCommit*>(at(offset));
  }
  [[nodiscard]] KeyTotals totals(std::uint64_t offset) const {
    const KeyTotals found = KeyTotals::decode(commit(offset).totals);
    if (!found.are_possible(layout_.capacity)) [[unlikely]]
      fail_corrupt("a commit's totals are impossible");
    return found;
  }
  [[nodiscard]] std::uint64_t inherited_end() const {
    return records_ + totals(format::origin_offset).bytes;
  }

  template <class Visit>
  void for_each_record(std::uint64_t commit_offset, Visit visit) const {
    for (std::uint64_t offset = commit_offset + sizeof(format::KeyCommit);;) {
      const Record next = record(offset);
      visit(next);
      if (next.ends_commit()) return;
      offset += next.bytes();
    }
  }
  template <class Visit>
  void for_each_inherited(Visit visit) const {
    for (std::uint64_t offset = records_, end = inherited_end(); offset < end;) {
      const Record next = record(offset);
      visit(next, offset);
      offset += next.bytes();
    }
  }
  /// Follows the chain from one commit to its end, and gives `visit` each commit and the next.
  template <class Visit>
  [[gnu::always_inline]] ChainEnd walk(std::uint64_t from, Visit visit) const {
    for (std::uint64_t steps = 0;; ++steps) {
      const KeyLink link{commit(from).next.load(seq_cst)};  // SYNC(record)
      if (!link.is_commit()) [[likely]]
        return {from, link};
      if (steps > allocated() / sizeof(format::KeyCommit))
        fail_corrupt("its commits form a circle");
      visit(std::exchange(from, link.offset()), link.offset());
    }
  }

  /// Applies every commit that was made before the call.
  [[gnu::always_inline]] ChainEnd catch_up() const {  // NOLINT(modernize-use-nodiscard)
    return walk(header().applied.load(seq_cst),       // SYNC(record)
                [this](std::uint64_t last, std::uint64_t next) { apply(last, next); });
  }
  /// A commit, by the CAS of the last link. False if that has changed. SYNC(record)
  bool extend(ChainEnd end, KeyLink link) const {  // NOLINT(modernize-use-nodiscard)
    return commit(end.offset).next.replace(end.link.word, link.word, seq_cst);
  }
  /// Applies the commit `next`, if `last` is still the last that is applied.
  void apply(std::uint64_t last, std::uint64_t next) const;
  /// Puts the copy of a record that lies at `offset` in the index, unless its name is there. It may
  /// be repeated.
  void inherit(Record record, std::uint64_t offset) const;

  // The index.

  [[nodiscard]] Key key(RecordKind kind, std::string_view name) const noexcept {
    return {kind, name, format::hash_key(seed_, kind, name)};
  }
  [[nodiscard]] std::uint64_t home(std::uint64_t hash) const noexcept { return hash >> shift_; }
  /// The index's address, with home()'s shift in its low bits. Zero if it is small enough to stay
  /// in the cache.
  [[nodiscard]] std::uint64_t index_hint() const noexcept {
    return layout_.buckets > 32'768 ? reinterpret_cast<std::uintptr_t>(index_) | shift_ : 0;
  }
  static void prefetch_home(std::uint64_t hint, std::uint64_t hash) noexcept {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* home = reinterpret_cast<const Bucket*>(hint / 64 * 64 + 8 * (hash >> hint % 64));
    __builtin_prefetch(home);
    __builtin_prefetch(home + 2);  // A probe often goes a little further.
  }
  /// Any number will do, since the index wraps round.
  [[nodiscard]] Bucket& bucket(std::uint64_t number) const noexcept {
    return index_[number & (layout_.buckets - 1)];
  }
  [[nodiscard]] std::uint64_t lap() const noexcept {
    return KeyBucket::lap_of(header().laps.load(relaxed));  // Constant while the table is pinned.
  }
  [[nodiscard]] bool is_used(std::uint64_t bucket_word) const noexcept {
    return KeyBucket::Lap::get(bucket_word) == lap();
  }
  [[nodiscard, gnu::always_inline]] Record record_in(std::uint64_t bucket_word) const {
    return record(8 * KeyBucket::Offset::get(bucket_word));
  }

  struct Probe {
    std::uint64_t number = 0;  // The name's bucket, or else the one that it would get.
    std::uint64_t word = 0;
    Record record;  // None if the name has no bucket.
  };
  [[nodiscard, gnu::always_inline]] Probe probe(const Key& key) const {
    const std::uint64_t this_lap = lap();
    for (std::uint64_t number = home(key.hash), steps = 0; steps < layout_.buckets; ++steps) {
      const std::uint64_t word = index_[number].load(seq_cst);  // SYNC(record)
      if (KeyBucket::Lap::get(word) != this_lap) return {number, word, {}};
      if (KeyBucket::Tag::get(word) == (key.hash & KeyBucket::Tag::max)) {
        // A small record may reach into the next cache line, which would be a miss of its own.
        __builtin_prefetch(at(8 * KeyBucket::Offset::get(word)) + 28 + key.name.size());
        const Record found = record_in(word);
        if (found.kind() == key.kind && found.name() == key.name) [[likely]]
          return {number, word, found};
      }
      number = (number + 1) & (layout_.buckets - 1);
    }
    fail_corrupt("its index is overfull");
  }

  /// A node of the tree of deadlines. Node 0 is its root.
  [[nodiscard]] Bound bound(std::uint64_t node) const noexcept {
    return Bound(reinterpret_cast<Bucket*>(&header() + 1)[node]);
  }

  [[noreturn]] void fail_corrupt(const char* fault) const;

 private:
  [[nodiscard]] std::uint64_t bucket_word(std::uint64_t hash, Record record,
                                          std::uint64_t offset) const noexcept;
  void lower_bounds(std::uint64_t bucket_number, DeadlineMs deadline) const;

  os::Mapping mapping_;
  format::KeyTableLayout layout_;
  std::uint64_t records_ = layout_.records();
  Bucket* index_;
  std::uint64_t seed_;
  unsigned shift_;
  format::KeyTableId id_;
  peers::Peer& peer_;
  std::string file_name_;
};

}  // namespace shmq::keys
