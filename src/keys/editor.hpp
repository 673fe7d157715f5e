// Changes to one strings file, by the holder of the writer lock.
//
// An append commits in the commit word. Dying before that leaves bytes for the next append to
// overwrite; dying after it leaves the index, the heap and the totals for rebuild().
//
// Every live record has pages set aside for its removal, so deleting and expiring need no memory.
#pragma once

#include "keys/table.hpp"

namespace shmq::keys {

class Editor {
 public:
  explicit Editor(const Table& table) noexcept : table_(table), totals_(table.header().totals) {}

  /// A layout with room for twice these records.
  static format::StringsLayout plan(std::uint64_t records, std::uint64_t bytes);
  /// Copies the live records of `old`, if any, into an unpublished file whose index is allocated.
  void fill_from(const Table* old);

  /// Preallocates all that appending the record needs. False if that takes a new file.
  [[nodiscard]] bool make_room(const Record& record);
  /// Whether most of the file is records that no longer count.
  [[nodiscard]] bool is_wasteful() const;

  /// Puts the name's tag in the commit word, before a change to that string: see SYNC(admission).
  void announce(std::string_view name) {
    table_.header().commit.store(table_.end() | table_.admission_tag(name), seq_cst);
  }
  /// Call it after make_room(), and for a string after announce(). False if abort_create() came
  /// between. The same commit removes `ended`, unless that is null.
  [[nodiscard]] bool append(const Record& record, const Record* ended = nullptr);
  void erase(const Record& record) {
    static_cast<void>(append({.kind = RecordKind::removal, .ends = record.offset}));
  }

  /// The live record that is due first. Its `deadline` says when.
  [[nodiscard]] std::optional<Record> earliest();
  /// Makes the earliest record due later, until the next rebuild. It needs no memory.
  void postpone_earliest(DeadlineMs until);

  /// Makes the records below `end` the committed ones, and derives all else from them. Readers go
  /// on meanwhile. It may be cut short at any point and run again.
  void rebuild(std::uint64_t end);
  /// rebuild() after a power loss, which may have kept any bytes and pages beyond the records.
  void restore(std::uint64_t end);
  /// Zeroes what a dead writer has left behind the records.
  void wipe_uncommitted();

 private:
  Record write(Record record, std::uint64_t offset, bool commits_with_next = false);
  void enter(const Record& record);
  void schedule(const Record& record);
  void preallocate(std::uint64_t& allocated, std::uint64_t start, std::uint64_t need,
                   std::uint64_t end);
  void preallocate_records(std::uint64_t end, std::uint64_t live_records);
  void preallocate_next_deadline();
  [[nodiscard]] std::span<format::DeadlineItem> heap() const;

  const Table& table_;
  format::KeyTotals& totals_;
};

}  // namespace shmq::keys
