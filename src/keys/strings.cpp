#include "keys/strings.hpp"

#include <algorithm>

#include "keys/recovery.hpp"
#include "os/allocation.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"
#include "peers/pending_file.hpp"

namespace shmq::keys {
namespace {

using format::StringsHeader;

std::shared_ptr<const Table> map_table(peers::Peer& peer) {
  auto file = peer.directory().open(format::strings_file_name);
  if (!file) {
    peer.check_present();
    return nullptr;
  }
  if (format::check_identity(*file, FileKind::strings, sizeof(StringsHeader)).store !=
      peer.store_id()) {
    peer.check_present();
    os::fail(Errc::foreign_file,
             os::quote(file->path()) + " was made in another store; move it back, or remove it");
  }
  std::array<std::uint64_t, offsetof(StringsHeader, commit) / 8> front{};
  file->read_start(std::as_writable_bytes(std::span(front)));
  const format::StringsLayout layout{front[offsetof(StringsHeader, buckets) / 8],
                                     front[offsetof(StringsHeader, capacity) / 8]};
  if (!layout.is_possible() || file->status().size < layout.size()) {
    format::fail_corrupt(file->path(), FileKind::strings, "it is shorter than its header says");
  }
  file->keep();
  auto table = std::make_shared<const Table>(std::move(*file), layout);
  table->restore_allocation();
  if (peer.is_durable()) table->guard_against_full_disk(peer);
  return table;
}

bool has_name(const peers::Peer& peer, const Table& table) {
  return peer.directory().holds(format::strings_file_name, table.inode());
}

// Punches a replaced file that has no reader. If this fails, the pages go with the last mapping.
void retire(const peers::Peer& peer, const Table& table) noexcept {
  peer.do_housekeeping([&] {
    if (table.file().status().links != 0) return;  // Moved or linked elsewhere: somebody's copy.
    StringsHeader& header = table.header();
    if (header.retired.load(seq_cst) == 0) sync_names(peer);  // K2. SYNC(reader)
    header.retired.store(1, seq_cst);                         // SYNC(reader), as are the loads.
    const bool in_use = std::ranges::any_of(header.reader_slots, [&](const auto& reader_slot) {
      const PeerId reader = reader_slot.load(seq_cst);
      return reader != 0 && peer.is_alive(reader);
    });
    if (in_use || header.has_untracked_reader.load(seq_cst) != 0) return;
    os::punch(table.file(), sizeof header, table.layout().size() - sizeof header);
  });
}

void ring_deadline_waiters(peers::Peer& peer) {
  const std::uint32_t limit = peer.doorbell_limit();
  for (std::uint32_t index = 0; index < limit; ++index) {
    auto& word = peer.doorbell(index).deadline_ticket;
    const std::uint32_t ticket = word.load(seq_cst);  // SYNC(deadline)
    if (ticket != 0) peers::ring(peer, {index, ticket});
  }
}

}  // namespace

std::shared_ptr<const Table> Strings::current() {
  std::shared_ptr<const Table> old;  // May be the last reference, so it is freed outside the cache.
  known_.try_read([&](const auto& known) { old = known; });
  if (old && has_name(peer_, *old)) {
    if (peer_.is_durable()) old->guard_against_full_disk(peer_);
    return old;
  }
  if (old) retire(peer_, *old);

  std::shared_ptr<const Table> fresh = map_table(peer_);
  while (fresh && !recover_strings(peer_, *fresh)) fresh = map_table(peer_);
  if (fresh == old) return fresh;
  known_.try_change([&](auto& known) {
    if (known == old) known = fresh;
  });
  return fresh;
}

ReadGuard::ReadGuard(Strings& strings) : peer_(strings.peer()) {
  while ((table_ = strings.current())) {
    take_reader_slot();
    if (table_->header().retired.load(seq_cst) == 0) return;  // SYNC(reader)
    leave();
    if (has_name(peer_, *table_)) table_->fail_corrupt("it is marked as replaced");
  }
}

void ReadGuard::take_reader_slot() {
  const PeerId me = peer_.id();
  const std::span slots(table_->header().reader_slots);
  for (const bool evicts : {false, true}) {
    for (std::size_t step = 0; step < slots.size(); ++step) {
      auto& slot = slots[(format::PeerNumber::get(me) * 8 + step) % slots.size()];
      const PeerId reader = slot.load(relaxed);  // Only the CAS counts.
      if ((reader == 0 || (evicts && !peer_.is_alive(reader))) &&
          slot.replace(reader, me, seq_cst)) {  // SYNC(reader)
        reader_slot_ = &slot;
        return;
      }
    }
  }
  table_->header().has_untracked_reader.store(1, seq_cst);  // SYNC(reader)
}

void ReadGuard::leave() noexcept {
  if (reader_slot_ == nullptr) return;
  std::exchange(reader_slot_, nullptr)->store(0, seq_cst);                  // SYNC(reader)
  if (table_->header().retired.load(seq_cst) != 0) retire(peer_, *table_);  // SYNC(reader)
}

// Polls, because a holder that dies wakes nobody.
WriterLock::WriterLock(Strings& strings, Wait wait, Compaction compaction)
    : strings_(strings), peer_(strings.peer()), compaction_(compaction) {
  using std::chrono::microseconds;
  constexpr unsigned spins = 200;
  const PeerId me = peer_.id();
  auto& lock = peer_.shared().strings_writer;
  microseconds pause(20);
  for (unsigned tries = wait == Wait::yes ? 0 : spins;; tries = std::min(tries + 1, spins)) {
    const PeerId holder = lock.load(relaxed);  // Only the CAS counts.
    if (holder == 0 || (tries == spins && !peer_.is_alive(holder))) {
      holds_lock_ = lock.replace(holder, me, format::acquire);  // SYNC(writer)
      needs_repair_ = holder != 0;
    }
    if (holds_lock_ || wait == Wait::no) return;
    if (tries < spins) {
      os::relax();
    } else {
      os::sleep_for(std::exchange(pause, std::min(2 * pause, microseconds(1000))));
    }
  }
}

WriterLock::~WriterLock() {
  if (!holds_lock_) return;
  peer_.do_housekeeping([&] {
    if (needs_repair_ || !has_looked_ || !table_ || !Editor(*table_).is_wasteful()) return;
    constexpr std::uint64_t quick_bytes = 128U << 10;
    const format::KeyTotals& totals = table_->header().totals;
    if (totals.live_records == 0) return clear();
    if (compaction_ == Compaction::if_due || totals.live_bytes <= quick_bytes) replace(0);
  });
  // SYNC(writer)
  peer_.shared().strings_writer.store(needs_repair_ ? format::dead_peer : 0, format::release);
}

const Table* WriterLock::table() {
  if (!has_looked_) {
    table_ = strings_.current();
    if (table_) {
      // Appending at a damaged end would overwrite records.
      const std::uint64_t indexed = table_->header().indexed.load(relaxed);  // SYNC(writer)
      if (indexed > table_->end()) table_->fail_corrupt("its index is ahead of its records");
      if (indexed < table_->end()) needs_repair_ = true;
    }
    has_looked_ = true;
  }
  if (needs_repair_) {
    peer_.remove_abandoned_files();
    peer_.directory().unlink(format::old_pending_strings_name);
    if (table_) {
      const std::uint64_t end = table_->end();
      if (table_->valid_end(end) != end) table_->fail_corrupt("a record fails its checksum");
      Editor(*table_).rebuild(end);
      if (peer_.is_durable()) Editor(*table_).wipe_uncommitted();
      // K3. A failure must not keep keys from expiring, and is reported to the writers.
      peer_.do_housekeeping([&] { sync_file(peer_, *table_); });
    }
    ring_deadline_waiters(peer_);
    needs_repair_ = false;
  }
  return table_.get();
}

bool WriterLock::make_room(const Record& record) {
  return peer_.with_space([&] {
    if (table() != nullptr && Editor(*table_).make_room(record)) return true;
    replace(record.bytes());
    return false;
  });
}

bool WriterLock::put(const Record& record, const Record* ended) {
  if (!make_room(record)) return false;
  const DeadlineMs next = strings_.next_deadline();
  // Before the commit, so that a death here wakes sleepers needlessly and loses no deadline.
  if (record.deadline != 0 && (next == 0 || record.deadline < next)) {
    peer_.shared().next_deadline.store(record.deadline, seq_cst);  // SYNC(deadline)
    ring_deadline_waiters(peer_);
  }
  if (Editor(*table_).append(record, ended)) return true;
  sync_file(peer_, *table_);  // K3
  return false;
}

std::optional<Record> WriterLock::next_due(std::uint64_t now_ms) {
  const std::optional<Record> earliest =
      table() != nullptr ? Editor(*table_).earliest() : std::nullopt;
  if (earliest && is_past(earliest->deadline, now_ms)) return earliest;
  peer_.shared().next_deadline.store(earliest ? earliest->deadline : 0, seq_cst);  // SYNC(deadline)
  return std::nullopt;
}

void WriterLock::postpone_timer(std::uint64_t now_ms) {
  constexpr std::uint64_t second = 1000;
  const std::optional<Record> due = next_due(now_ms);
  if (due && due->kind == RecordKind::timer) Editor(*table_).postpone_earliest(now_ms + second);
}

void WriterLock::replace(std::uint64_t more_bytes) {
  const format::KeyTotals totals = table_ ? table_->header().totals : format::KeyTotals{};
  const auto layout = Editor::plan(totals.live_records + 1, totals.live_bytes + more_bytes);
  const os::Directory& directory = peer_.directory();
  peers::PendingFile pending = peer_.pending_file();
  os::File file = directory.create(pending.name(), peer_.access());
  os::preallocate(file, 0, layout.records());
  os::preallocate(file, layout.size() - 1, 1);

  const Table fresh(std::move(file), layout);
  StringsHeader& header = fresh.header();
  header.identity = format::make_identity(FileKind::strings, peer_.store_id());
  // Whoever picks the names should not be able to foresee their buckets.
  header.seed = table_ ? table_->header().seed
                       : static_cast<std::uint64_t>(os::now().time_since_epoch().count());
  header.buckets = layout.buckets;
  header.capacity = layout.capacity;
  Editor(fresh).fill_from(table_.get());
  if (peer_.is_durable()) {
    header.session.store(peer_.session(), relaxed);  // Nobody sees it yet.
    header.synced_end.store(fresh.end(), relaxed);
    os::sync(fresh.file());  // K1
  }

  directory.rename(pending.name(), format::strings_file_name);  // The commit.
  has_looked_ = false;
  if (const auto old = std::exchange(table_, nullptr)) retire(peer_, *old);
  table();
}

void WriterLock::clear() {
  // Map the file first, so that it can be retired.
  peer_.do_housekeeping([&] { static_cast<void>(strings_.current()); });
  peer_.directory().unlink(format::strings_file_name);  // The commit.
  peer_.shared().next_deadline.store(0, seq_cst);       // SYNC(deadline)
  needs_repair_ = false;
  has_looked_ = true;
  table_ = strings_.current();
}

}  // namespace shmq::keys
