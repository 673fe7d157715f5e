// The root of the strings as one process has it mapped, and pins on its tables.
//
// SYNC(table pin): a caller writes the root's word for its tables into a hazard slot, and then
// checks that the root still has that word. Whoever reuses or removes a table first sees that the
// root no longer reads it, and then scans the hazard slots. A pin never delays anyone: it only
// makes the next table a new file. The slot of a dead peer is freed by whoever finds it in the way.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "keys/table.hpp"
#include "os/cache.hpp"

namespace shmq::keys {

using format::KeyTableId;
using format::KeyTables;

/// Thread-safe.
class Root : boost::noncopyable {
 public:
  /// The file's identity has been checked.
  Root(peers::Peer& peer, os::File file);
  /// Makes the file of a root that has no table, and syncs it.
  static os::File create(peers::Peer& peer, const std::string& file_name);

  [[nodiscard]] peers::Peer& peer() const noexcept { return peer_; }
  [[nodiscard]] const os::File& file() const noexcept { return file_; }
  [[nodiscard]] os::Inode inode() const noexcept { return inode_; }
  [[nodiscard]] format::StringsRoot& shared() const noexcept {
    return *reinterpret_cast<format::StringsRoot*>(mapping_.data());
  }
  [[nodiscard]] std::string file_name(KeyTableId id) const {
    return format::table_file_name(shared().identity.file, id);
  }

  /// A file that a power loss may have cut short is mapped `as_it_is`.
  enum class Size : bool { as_header_says, as_it_is };
  /// For a table that the caller has pinned. Throws Errc::corrupt.
  [[nodiscard]] std::shared_ptr<const Table> map(KeyTableId id, Size size = Size::as_header_says);
  /// Whether a living peer has the table pinned. A peer that wants to reuse the table gives its
  /// `own` slot, and then neither that counts, nor a peer that only allocates.
  [[nodiscard]] bool is_pinned(KeyTableId id, const format::KeyHazardSlot* own = nullptr);
  /// Starts to fetch a string's buckets, so that the cache misses overlap with the work before its
  /// lookup. It needs no pin, since a prefetch of a stale address does nothing.
  [[gnu::always_inline]] void prefetch(std::string_view name) const noexcept {
    if (large_indexes_[0].load(relaxed) == 0) return;
    const std::uint64_t hash = format::hash_key(shared().seed, RecordKind::string, name);
    for (const auto& index : large_indexes_) {
      if (const std::uint64_t hint = index.load(relaxed)) Table::prefetch_home(hint, hash);
    }
  }
  /// An ID that no table has had.
  [[nodiscard]] KeyTableId draw_id() const noexcept {
    const std::uint32_t count = shared().last_id.fetch_add(1, relaxed);  // Only unique.
    return static_cast<KeyTableId>(count % KeyTables::Current::max + 1);
  }
  /// Forgets the peers of an earlier session. The root is the caller's alone.
  void clear_hazards() const;
  void restore_allocation() const;

 private:
  friend class Hazard;
  friend class Pin;

  // The tables that were last used through one hazard slot. To hold the slot is to own them, so a
  // call counts no references.
  struct Mapped {
    static constexpr std::uint64_t changing = UINT64_MAX;

    std::atomic<std::uint64_t> word{0};
    std::shared_ptr<const Table> current;
    std::shared_ptr<const Table> other;
  };

  [[nodiscard]] std::span<format::KeyHazardSlot> hazards();
  format::KeyHazardSlot& find_hazard(PeerId me);
  void remap(Mapped& mapped, std::uint64_t word);

  static inline constinit thread_local std::uint32_t thread_home = 0;

  peers::Peer& peer_;
  os::File file_;
  os::Inode inode_;
  os::Mapping mapping_;
  std::atomic<std::uint32_t> checked_hazards_{format::first_key_hazards};
  // The index_hint() of the table that was last mapped as current, and of its parent.
  std::array<std::atomic<std::uint64_t>, 2> large_indexes_{};
  std::array<Mapped, format::first_key_hazards> mapped_;
  os::Cache<std::vector<std::weak_ptr<const Table>>> tables_;  // So that slots share mappings.
};

/// Holds a hazard slot.
class Hazard {
 public:
  [[gnu::always_inline]] explicit Hazard(Root& root) : root_(root), owner_(root.peer().id()) {
    const std::uint64_t home = format::PeerNumber::get(owner_) * 4 + Root::thread_home;
    slot_ = &root.shared().hazards[home % format::first_key_hazards];
    // SYNC(table pin)
    if (slot_->owner.load(relaxed) != 0 || !slot_->owner.replace(0, owner_, seq_cst)) [[unlikely]]
      slot_ = &root.find_hazard(owner_);
  }
  Hazard(Hazard&& other) noexcept
      : root_(other.root_), owner_(std::exchange(other.owner_, 0)), slot_(other.slot_) {}
  Hazard& operator=(Hazard&&) = delete;
  /// A forked child leaves its parent's slot alone.
  [[gnu::always_inline]] ~Hazard() {
    if (owner_ != 0 && root_.peer().is(owner_)) slot_->owner.store(0, release);  // SYNC(table pin)
  }

  [[nodiscard]] Root& root() const noexcept { return root_; }
  [[nodiscard]] const format::KeyHazardSlot* slot() const noexcept { return slot_; }
  /// SYNC(table pin). If the slot's last owner left the same word, taking the slot was the pin.
  [[gnu::always_inline]] void protect(std::uint64_t tables) const noexcept {
    if (slot_->tables.load(relaxed) != tables) [[unlikely]]
      slot_->tables.store(tables, seq_cst);
  }

 private:
  Root& root_;
  PeerId owner_;
  format::KeyHazardSlot* slot_;
};

/// Keeps the current table, and the parent that it is still copying, from being reused.
class Pin {
 public:
  /// `root` is null if the store has none.
  [[gnu::always_inline]] explicit Pin(Root* root) {
    if (root == nullptr) [[unlikely]]
      return;
    const auto slot = hazard_.emplace(*root).slot() - root->shared().hazards;
    mapped_ = slot < format::first_key_hazards ? &root->mapped_[static_cast<std::size_t>(slot)]
                                               : (own_ = std::make_unique<Root::Mapped>()).get();
    renew();
  }

  /// Moves to the tables that are current now.
  [[gnu::always_inline]] void renew() {
    auto& tables = root().shared().tables;
    do {
      hazard_->protect(word_ = tables.load(seq_cst));
    } while (tables.load(seq_cst) != word_);  // SYNC(table pin)
    if (mapped_->word.load(relaxed) != word_) [[unlikely]]
      root().remap(*mapped_, word_);
    table_ = mapped_->current.get();
    parent_ = this->tables().is_copying ? mapped_->other.get() : nullptr;
  }
  /// Applies every commit that was made before the call, and moves on from a sealed table. The
  /// result is empty if there is no table.
  [[gnu::always_inline]] ChainEnd catch_up() {
    while (table_ != nullptr) {
      const ChainEnd end = table_->catch_up();
      if (!end.link.is_seal()) [[likely]]
        return end;
      follow_seal(end.link);
    }
    return {};
  }
  /// Catches up, and returns the totals as they are then.
  KeyTotals totals() {
    const ChainEnd end = catch_up();
    return table_ != nullptr ? table_->totals(end.offset) : KeyTotals{};
  }

  [[nodiscard]] Root& root() const noexcept { return hazard_->root(); }
  [[nodiscard]] KeyTables tables() const noexcept { return KeyTables::decode(word_); }
  [[nodiscard]] std::uint64_t word() const noexcept { return word_; }
  /// Null if there are no strings.
  [[nodiscard]] const Table* table() const noexcept { return table_; }
  /// Null unless the table is still copying. Where the table has no bucket, the parent's counts.
  [[nodiscard]] const Table* parent() const noexcept { return parent_; }

  struct Found {
    Record record;             // Expired or not.
    bool needs_bucket = true;  // Whether the table's count of names leaves the name out.
  };
  /// The name's record at some moment since the pin was taken. There must be a table.
  ///
  /// A commit of one record shows when its bucket changes, so a reader need not touch the chain.
  /// One that meets a part of a larger commit applies the rest before it tells anyone.
  [[nodiscard, gnu::always_inline]] Found look_up(const Key& key) const {
    Table::Probe found = table_->probe(key);
    const bool has_bucket = static_cast<bool>(found.record);
    if (!has_bucket && parent_ != nullptr) {
      found = parent_->probe(key);
    } else if (has_bucket && KeyBucket::SharesCommit::get(found.word) != 0) [[unlikely]] {
      table_->catch_up();
    }
    if (!found.record || found.record.is_removal()) return {{}, !has_bucket};
    return {found.record, false};
  }
  [[nodiscard, gnu::always_inline]] Record find(RecordKind kind, std::string_view name) const {
    return table_ != nullptr ? look_up(table_->key(kind, name)).record : Record();
  }
  /// Throws Errc::corrupt unless the record's checksum is right.
  void verify(const Record& record) const {
    if (!record.is_intact()) [[unlikely]]
      table_->fail_corrupt("a record fails its checksum");
  }

 private:
  void follow_seal(KeyLink seal);

  std::optional<Hazard> hazard_;
  Root::Mapped* mapped_ = nullptr;
  std::unique_ptr<Root::Mapped> own_;  // For a slot beyond the first page.
  std::uint64_t word_ = 0;
  const Table* table_ = nullptr;
  const Table* parent_ = nullptr;
};

}  // namespace shmq::keys
