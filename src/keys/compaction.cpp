#include "keys/compaction.hpp"

#include "keys/disk.hpp"
#include "os/allocation.hpp"

namespace shmq::keys {
namespace {

using Layout = format::KeyTableLayout;

constexpr std::uint64_t kib = 1024;
constexpr std::uint64_t mib = kib * kib;

// The most that one step does. A single record may be larger.
constexpr std::uint64_t buckets_per_step = 8192;
constexpr std::uint64_t records_per_step = 320;
constexpr std::uint64_t copied_per_step = 128 * kib;
constexpr std::uint64_t allocated_per_step = 512 * kib;
constexpr std::uint64_t freed_per_step = 2 * mib;

// With less waste than this, a table is not worth leaving.
constexpr std::uint64_t tolerated_bytes = 64 * kib;
// A larger spare would cost more in memory than it saves in system calls.
constexpr std::uint64_t largest_spare_bytes = 256 * mib;

// The waste at which a table is left: about as much as writing each record once more makes.
std::uint64_t allowance(const Root& root, const KeyTotals& live) noexcept {
  return live.bytes + live.records() * sizeof(format::KeyCommit) + tolerated_bytes +
         std::min(root.shared().patience.load(relaxed), Layout::max_capacity);  // Only a hint.
}

std::uint64_t waste_in(const Table& table, const KeyTotals& live) noexcept {
  const std::uint64_t taken = table.header().taken.load(relaxed);  // It only steers timing.
  return taken - std::min(taken, table.layout().records() + live.bytes);
}

// 0 if the table will do, 1 if it is due to be left, and 2 if that is overdue.
unsigned urgency(const Root& root, const Table& table, const KeyTotals& live) noexcept {
  const std::uint64_t taken = table.header().taken.load(relaxed);  // These only steer timing.
  const std::uint64_t names = table.header().names.load(relaxed);
  const std::uint64_t waste = waste_in(table, live);
  const std::uint64_t allowed = allowance(root, live);
  const std::uint64_t eighth = table.layout().buckets / 8;
  if (waste > 2 * allowed || names > 6 * eighth) return 2;
  const bool is_half_full = taken + set_aside(live) > table.layout().capacity / 2;
  return waste > allowed || names > 5 * eighth || is_half_full ? 1 : 0;
}

// The index is large enough that the steps of the writers who fill it finish the copy in time.
Layout plan(const Root& root, const KeyTotals& live, Room room) {
  const std::uint64_t names = live.records() + room.names;
  const std::uint64_t bytes = live.bytes + set_aside(live) + room.bytes;
  if (names > Layout::max_buckets / 2 || bytes > Layout::max_capacity / 5) {
    os::fail(Errc::limit_reached,
             "the store holds 134 million strings or 100 GiB of them, which is the limit");
  }
  Layout layout{std::min(
      std::bit_ceil(std::max({2 * names, Layout::min_buckets, allowance(root, live) / 256})),
      Layout::max_buckets)};
  const std::uint64_t most =
      layout.records() + bytes + allowance(root, live) + limits::string_bytes;
  layout.capacity = std::min(std::bit_ceil(2 * most), Layout::max_capacity);
  return layout;
}

std::uint64_t first_need(const Layout& layout, const KeyTotals& live) noexcept {
  return layout.records() + live.bytes + set_aside(live);
}

bool is_large_enough(const Table& spare, const Layout& wanted) noexcept {
  return spare.layout().buckets >= wanted.buckets && spare.layout().capacity >= wanted.capacity;
}

// A spare that has never been used may have been made for a large commit that is waiting for it.
bool suits(const Root& root, const Table& spare, const Layout& wanted, const KeyTotals& live) {
  return is_large_enough(spare, wanted) &&
         (spare.header().taken.load(relaxed) == 0 ||
          (spare.layout().buckets <= 2 * wanted.buckets &&
           spare.allocated() <= 2 * (first_need(wanted, live) + allowance(root, live))));
}

std::uint64_t to_allocate(KeyTableId id) noexcept {
  return KeyTables{.current = id}.encode() | KeyTables::OnlyAllocates::put(1);
}

// The ID is pinned and listed before the file exists, so dying leaves it to remove_unused().
std::shared_ptr<const Table> create_table(const Hazard& claim, const Layout& layout) {
  Root& root = claim.root();
  peers::Peer& peer = root.peer();
  const KeyTableId id = root.draw_id();
  claim.protect(to_allocate(id));
  for (std::uint32_t place = 0;; ++place) {
    if (place == std::size(root.shared().files)) {
      os::fail(Errc::pinned, "views and paused processes hold " + std::to_string(place) +
                                 " old tables of strings in " + peer.directory().label() +
                                 ", which is the limit; destroy the views that have been read");
    }
    root.shared().file_limit.raise(place + 1);
    if (root.shared().files[place].replace(0, id, seq_cst)) break;  // SYNC(table pin)
  }
  const os::File file = peer.directory().create(root.file_name(id), peer.access());
  peer.with_space([&] { os::preallocate(file, 0, page_bytes); });
  {
    const Table fresh(peer, file, "", id, layout, 0);
    fresh.header().identity = format::make_identity(FileKind::strings, root.shared().identity.file);
    fresh.header().layout = layout;
    fresh.header().allocated.store(page_bytes, relaxed);  // Nobody sees it yet.
  }
  sync_now(peer, file);  // K1
  sync_now(peer, peer.directory());
  return root.map(id);
}

void create_first_table(const Pin& pin, Room room) {
  Root& root = pin.root();
  const Hazard claim(root);
  const auto table = create_table(claim, plan(root, {}, room));
  table->allocate(table->layout().records());
  table->begin_chain({}, 0);
  sync_table(root.peer(), *table);  // K2
  root.shared().tables.replace(pin.word(), KeyTables{.current = table->id()}.encode(), seq_cst);
}

// True once the spare has all that it needs. One that cannot have it would only take the last of
// the space, so the root gets an ID that no table has. Zero would let the root's word come twice.
bool allocate_some(const Root& root, const Table& table, const Table& spare, std::uint64_t need) {
  try {
    spare.allocate(std::min(need, spare.allocated() + allocated_per_step));
  } catch (const Error&) {
    root.shared().tables.replace(KeyTables{table.id(), spare.id()}.encode(),  // SYNC(table pin)
                                 KeyTables{table.id(), root.draw_id()}.encode(), seq_cst);
    throw;
  }
  return spare.allocated() >= need;
}

// Step 2, for a spare that is the caller's alone.
void seal_with(Pin& pin, const Table& spare) {
  const Table& table = *pin.table();
  sync_root(pin);  // K3
  if (pin.root().peer().is_durable()) spare.restore_allocation(spare.open());
  const std::uint64_t laps = spare.header().laps.load(relaxed) + 1;
  if (KeyBucket::lap_of(laps) == 1) spare.clear_index();
  spare.header().laps.store(laps, relaxed);
  for (;;) {
    const ChainEnd end = table.catch_up();
    const KeyTotals live = table.totals(end.offset);
    // After a pause, much may have been written.
    if (end.link.is_seal() || live.records() > spare.layout().buckets / 8 * 5 ||
        first_need(spare.layout(), live) > spare.layout().capacity / 2) {
      return;
    }
    spare.allocate(first_need(spare.layout(), live));
    spare.begin_chain(live, table.header().incarnation());
    // The commit. SYNC(record): publishes the spare's header.
    if (table.extend(end, KeyLink::to(KeyLink::seal, spare.id()))) break;
  }
  // A large write that is still under way asks again, and one whose writer has died does not.
  auto& patience = pin.root().shared().patience;
  patience.store(patience.load(relaxed) / 2, relaxed);
  pin.catch_up();
}

// Steps 1 and 2. False if the spare is in use, and there is time to let its user finish.
bool advance_spare(Pin& pin, const KeyTotals& live, Room room, bool is_urgent) {
  Root& root = pin.root();
  auto& tables = root.shared().tables;  // SYNC(table pin): every access.
  const Table& table = *pin.table();
  const Layout wanted = plan(root, live, room);
  const KeyTableId id = pin.tables().other;
  const Hazard claim(root);
  claim.protect(to_allocate(id));
  if (tables.load(seq_cst) != pin.word()) return true;

  std::shared_ptr<const Table> spare;
  if (id != 0) os::throws(Errc::corrupt, [&] { spare = root.map(id); });
  if (spare && suits(root, *spare, wanted, live)) {
    if (!allocate_some(root, table, *spare, first_need(spare->layout(), live))) return true;
    claim.protect(KeyTables{.current = id}.encode());
    if (!root.is_pinned(id, claim.slot())) {
      // A rival that has let go of the spare may have sealed this table with it.
      if (tables.load(seq_cst) == pin.word() && !table.catch_up().link.is_seal())
        seal_with(pin, *spare);
      return true;
    }
    if (!is_urgent) return false;
  }
  tables.replace(pin.word(), KeyTables{table.id(), create_table(claim, wanted)->id()}.encode(),
                 seq_cst);
  return true;
}

// A table with nothing in it needs no successor, so even a full file system gets its memory back.
bool leave_table(Pin& pin, const KeyTotals& live, Room room, bool is_urgent) {
  try {
    return advance_spare(pin, live, room, is_urgent);
  } catch (const Error& error) {
    const ChainEnd end = pin.table()->catch_up();
    if (error.code() != Errc::no_space || pin.table()->totals(end.offset).records() != 0) throw;
    if (!end.link.is_seal()) pin.table()->extend(end, KeyLink::to(KeyLink::seal, 0));
    return true;
  }
}

// Helpers may write the same words at once, while others read them.
__attribute__((no_sanitize("thread"))) void copy_words(const std::byte* from, std::byte* to,
                                                       std::uint64_t bytes) noexcept {
  for (std::uint64_t at = 0; at < bytes; at += 8) {
    __atomic_store_n(reinterpret_cast<std::uint64_t*>(to + at),
                     *reinterpret_cast<const std::uint64_t*>(from + at), __ATOMIC_RELAXED);
  }
}

// Step 5.
void release_parent(const Pin& pin) {
  Root& root = pin.root();
  const Table& table = *pin.table();
  const Table& parent = *pin.parent();
  sync_table(root.peer(), table);  // K2
  const KeyTotals live = table.totals(table.catch_up().offset);
  const bool keeps =
      parent.allocated() <= largest_spare_bytes && suits(root, parent, plan(root, live, {}), live);
  const KeyTables next{table.id(), keeps ? parent.id() : 0};
  root.shared().tables.replace(pin.word(), next.encode(), seq_cst);  // SYNC(table pin)
}

// Idle processes keep the file mapped, so its pages are punched out first. True once it has gone.
bool remove_some(const Root& root, KeyTableId id) {
  const os::Directory& directory = root.peer().directory();
  bool is_left = false;
  // A maker that has died may not have given the file its mode.
  os::throws(Errc::permission_denied, [&] {
    const auto file = directory.open(root.file_name(id));
    const os::FileStatus status = file ? file->status() : os::FileStatus{};
    if (status.links != 1) return;  // With a further name, it is somebody's copy.
    const std::uint64_t kept = std::min(status.size, status.memory) / freed_per_step;
    const std::uint64_t from = (kept - std::min<std::uint64_t>(kept, 1)) * freed_per_step;
    os::punch(*file, from, status.size - from);
    is_left = from != 0 && file->status().memory < status.memory;
    if (!is_left) os::punch(*file, 0, from);
  });
  if (!is_left) directory.unlink(root.file_name(id));
  return !is_left;
}

// Takes a step in removing a table that nobody uses. False if there is none.
//
// A table that the root does not name gets a use only from a peer that has had it pinned since
// before then. If the scan of the hazard slots has missed that peer, its CAS shows afterwards.
bool remove_unused(Pin& pin) {
  Root& root = pin.root();
  const std::span files(root.shared().files);  // SYNC(table pin): every access.
  const std::uint32_t limit = root.shared().file_limit.load(seq_cst);
  for (auto& place : files.first(std::min<std::size_t>(limit, files.size()))) {
    const KeyTableId id = place.load(seq_cst);
    if (id == 0 || id == pin.tables().current || id == pin.tables().other || root.is_pinned(id))
      continue;
    const bool is_sealed = pin.table() != nullptr && pin.table()->catch_up().link.is_seal();
    if (is_sealed || root.shared().tables.load(seq_cst) != pin.word()) return true;
    sync_root(pin);  // K3
    if (remove_some(root, id)) place.replace(id, 0, seq_cst);
    return true;
  }
  return false;
}

// Step 4. The pin has a parent.
void copy_some(const Pin& pin) {
  const Table& table = *pin.table();
  const Table& parent = *pin.parent();
  const std::uint64_t lap = parent.lap();
  const auto is_live = [lap](std::uint64_t word) {
    return KeyBucket::Lap::get(word) == lap && KeyBucket::IsRemoval::get(word) == 0;
  };
  const format::Pair before = table.header().copied.load();
  auto [number, offset] = before;
  const std::uint64_t end = std::min(number + buckets_per_step, parent.layout().buckets);
  const std::uint64_t limit = table.inherited_end();
  if (offset < table.layout().records() || offset > limit || offset % 8 != 0)
    table.fail_corrupt("its totals are wrong");

  // The parent's index is all applied, and so constant: the loads are relaxed.
  constexpr std::uint64_t ahead = 32;
  for (std::uint64_t records = 0;
       number < end && records < records_per_step && offset - before.high < copied_per_step;
       ++number) {
    const std::uint64_t later = parent.bucket(number + ahead).load(relaxed);
    if (is_live(later)) __builtin_prefetch(parent.at(8 * KeyBucket::Offset::get(later)));
    const std::uint64_t word = parent.bucket(number).load(relaxed);
    if (!is_live(word)) continue;
    const Record record = parent.record_in(word);
    if (record.bytes() > limit - offset) table.fail_corrupt("its totals are wrong");
    copy_words(record.start(), table.at(offset), record.bytes());
    table.inherit(record, offset);
    offset += record.bytes();
    ++records;
  }
  table.header().copied.replace(before, {number, offset});  // SYNC(record)
  if (number < parent.layout().buckets) return;
  if (offset != limit) table.fail_corrupt("its totals are wrong");
  release_parent(pin);
}

}  // namespace

bool is_short_of_space(const Root& root, const Table& table, const KeyTotals& live) {
  return waste_in(table, live) > live.bytes / 4 + tolerated_bytes &&
         os::file_system_of(root.peer().directory().file()).free_bytes <
             first_need(plan(root, live, {}), live) + 2 * allocated_per_step;
}

bool compact(Root& root) {
  Pin pin(&root);
  const KeyTotals live = pin.totals();
  const bool has_removed = remove_unused(pin);
  if (pin.table() == nullptr) return has_removed;
  if (pin.parent() != nullptr) return copy_some(pin), true;
  const unsigned due = urgency(root, *pin.table(), live);
  return (due != 0 && leave_table(pin, live, {}, due > 1)) || has_removed;
}

bool take_steps(Root& root, std::uint64_t most) noexcept {
  bool has_more = false;
  root.peer().do_housekeeping([&] {
    while (most != 0 && compact(root)) --most;
    has_more = most == 0;
  });
  return has_more;
}

void make_room(Root& root, Room room) {
  for (;;) {
    Pin pin(&root);
    const KeyTotals live = pin.totals();
    if (remove_unused(pin)) continue;
    if (pin.table() == nullptr) return create_first_table(pin, room);
    const Table& table = *pin.table();
    const format::KeyTableHeader& header = table.header();  // The commit checks both words again.
    if (header.names.load(relaxed) + room.names <= most_names(table) &&
        header.taken.load(relaxed) + set_aside(live) + room.bytes <= table.layout().capacity &&
        !is_short_of_space(root, table, live)) {
      return;
    }
    pin.parent() != nullptr ? copy_some(pin)
                            : static_cast<void>(leave_table(pin, live, room, true));
  }
}

bool release_memory(Root& root) {
  for (bool has_removed = false, has_dropped = false;;) {
    Pin pin(&root);
    pin.catch_up();
    if (remove_unused(pin)) {
      has_removed = true;
    } else if (pin.parent() != nullptr) {
      copy_some(pin);
    } else if (pin.table() != nullptr && !std::exchange(has_dropped, true)) {
      const KeyTables without_spare{pin.table()->id(), root.draw_id()};
      root.shared().tables.replace(pin.word(), without_spare.encode(), seq_cst);  // SYNC(table pin)
    } else {
      return has_removed;
    }
  }
}

// The word gets an ID that no table has, so that it never comes twice.
void drop_tables(Root& root) {
  root.shared().tables.store(KeyTables{.other = root.draw_id()}.encode(), seq_cst);  // The commit.
  root.peer().after_commit([&] {
    for (Pin pin(&root); remove_unused(pin);) pin.renew(), pin.catch_up();
  });
}

void unlink_tables(const peers::Peer& peer, const std::function<bool(const std::string&)>& keep) {
  for (const std::string& name : peer.directory().names()) {
    if (format::role_of(name) == format::Role::table && !keep(name)) peer.directory().unlink(name);
  }
}

}  // namespace shmq::keys
