// The store's strings file as it comes and goes: who may write it, and when its memory returns.
//
// The writer lock is a word in the store file that holds a peer ID. Whoever finds its holder dead
// takes it over and rebuilds. The file grows and shrinks by being replaced, which commits with
// rename(); with no strings there need be no file.
//
// Idle processes keep a replaced file mapped, so its pages are punched out. SYNC(reader): a reader
// takes a reader slot and then checks that the file has its name; the last to leave a file that has
// lost its name does the punching.
#pragma once

#include <memory>

#include "format/file_names.hpp"
#include "keys/editor.hpp"
#include "os/cache.hpp"
#include "peers/sleeper.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::keys {

class Strings {
 public:
  explicit Strings(peers::Peer& peer) noexcept : peer_(peer) {}

  /// On a disk, the standing request to sync the file later. The Keyspace sets it.
  std::shared_ptr<peers::FlushRequest> flush_request;

  [[nodiscard]] peers::Peer& peer() const noexcept { return peer_; }
  /// The file that had the name at some moment during the call, or null.
  [[nodiscard]] std::shared_ptr<const Table> current();

  /// No record's deadline is nearer. Zero if there is none.
  [[nodiscard]] DeadlineMs next_deadline() const noexcept {
    return peer_.shared().next_deadline.load(seq_cst);  // SYNC(deadline)
  }
  /// Asks for a ring if the next deadline comes nearer. Call it before next_deadline().
  void enlist(peers::Ticket ticket) const noexcept {
    // SYNC(deadline): either the caller sees a nearer deadline, or its setter sees this.
    peer_.doorbell(ticket.doorbell).deadline_ticket.store(ticket.number, seq_cst);
  }

 private:
  peers::Peer& peer_;
  os::Cache<std::shared_ptr<const Table>> known_;
};

/// Keeps the pages of the current file for one read. A dead peer's reader slot is ignored.
class ReadGuard : boost::noncopyable {
 public:
  explicit ReadGuard(Strings& strings);
  ~ReadGuard() { leave(); }

  /// Null if there is no file.
  [[nodiscard]] const Table* table() const noexcept { return table_.get(); }

 private:
  void take_reader_slot();
  void leave() noexcept;

  peers::Peer& peer_;
  std::shared_ptr<const Table> table_;
  format::Shared<PeerId>* reader_slot_ = nullptr;
};

/// Compacting the file takes time in proportion to its strings. A call on a stream or a list must
/// not pay for that, so it compacts only while few strings are left.
enum class Compaction : bool { if_due, only_if_quick };

/// Holds the writer lock. Records that it returns are good until make_room() fails.
class WriterLock : boost::noncopyable {
 public:
  enum class Wait : bool { no, yes };

  explicit WriterLock(Strings& strings, Wait wait = Wait::yes,
                      Compaction compaction = Compaction::if_due);
  /// Shrinks the file first, if that is due.
  ~WriterLock();

  /// False if it was not to wait, and another writer has the lock.
  explicit operator bool() const noexcept { return holds_lock_; }

  [[nodiscard]] std::optional<Record> find(RecordKind kind, std::string_view name) {
    return table() != nullptr ? table_->find(kind, name) : std::nullopt;
  }
  /// Call it before deciding on a change to this string: see SYNC(admission).
  void announce(std::string_view name) {
    if (table() != nullptr) Editor(*table_).announce(name);
  }
  /// False if the file had to be replaced; the caller then decides again.
  [[nodiscard]] bool make_room(const Record& record);
  /// Appends the record, and removes `ended`, if any, in the same commit. False if the file had to
  /// be replaced, or abort_create() came between; the caller then decides again.
  [[nodiscard]] bool put(const Record& record, const Record* ended = nullptr);
  void erase(const Record& record) { Editor(*table_).erase(record); }
  /// The earliest record if it is past its deadline. If not, brings next_deadline() up to date.
  [[nodiscard]] std::optional<Record> next_due(std::uint64_t now_ms);
  /// If the record that is due is a timer, puts it off for a second.
  void postpone_timer(std::uint64_t now_ms);
  /// Removes the file, damaged or not. Commits with unlink().
  void clear();

 private:
  const Table* table();
  void replace(std::uint64_t more_bytes);

  Strings& strings_;
  peers::Peer& peer_;
  std::shared_ptr<const Table> table_;
  Compaction compaction_;
  bool holds_lock_ = false;
  bool needs_repair_ = false;
  bool has_looked_ = false;
};

}  // namespace shmq::keys
