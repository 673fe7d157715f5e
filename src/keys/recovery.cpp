#include "keys/recovery.hpp"

#include "keys/compaction.hpp"
#include "keys/disk.hpp"
#include "os/allocation.hpp"
#include "os/byte_lock.hpp"

// The files are this thread's alone until the commit, so the accesses before that are relaxed.
namespace shmq::keys {
namespace {

constexpr const char* synced_and_lost = "records that were synced are now damaged or missing";

// What a power loss has left of a table's chain.
struct Remains {
  std::shared_ptr<const Table> table;
  ChainEnd end{format::origin_offset, {}};
  std::uint64_t taken = table->inherited_end();
};

// The end of the commit that a link leads to, or zero unless that is whole.
std::uint64_t end_if_whole(const Table& table, KeyLink link) {
  if (!link.is_commit() || !table.can_be_commit(link.offset())) return 0;
  return format::end_of_commit(link, table.header().incarnation(),
                               table.commit(link.offset()).totals, [&](std::uint64_t offset) {
                                 const Record record = table.try_record(offset);
                                 return record && record.is_intact() ? record : Record();
                               });
}

Remains survey(std::shared_ptr<const Table> table, bool is_from_memory) {
  os::read_ahead({table->at(0), table->allocated()});
  const format::KeyTableHeader& header = table->header();
  const std::uint64_t sure = (is_from_memory ? header.applied : header.synced).load(relaxed);
  Remains remains{std::move(table)};
  bool has_met_sure = false;
  for (std::uint64_t steps = remains.table->allocated() / sizeof(format::KeyCommit);; --steps) {
    has_met_sure = has_met_sure || remains.end.offset == sure;
    remains.end.link = {remains.table->commit(remains.end.offset).next.load(relaxed)};
    const std::uint64_t end = end_if_whole(*remains.table, remains.end.link);
    if (end == 0 || steps == 0) break;
    remains.end.offset = remains.end.link.offset();
    remains.taken = std::max(remains.taken, end);
  }
  if (sure == KeyLink::seal ? !remains.end.link.is_seal() : !has_met_sure)
    remains.table->fail_corrupt(synced_and_lost);
  return remains;
}

// Null if the table behind the seal has not reached the disk.
std::shared_ptr<const Table> child_of(Root& root, const Remains& parent) {
  std::shared_ptr<const Table> child;
  if (!parent.end.link.is_seal()) return child;
  os::throws(Errc::corrupt,
             [&] { child = root.map(parent.end.link.extra(), Root::Size::as_it_is); });
  const bool is_prepared =
      child && child->header().parent.load(relaxed) == parent.table->header().incarnation() &&
      child->header().origin.totals == parent.table->commit(parent.end.offset).totals &&
      child->inherited_end() <= child->allocated();
  return is_prepared ? child : nullptr;
}

void rebuild(const Remains& remains, bool has_inherited, bool keeps_seal) {
  const Table& table = *remains.table;
  format::KeyTableHeader& header = table.header();
  os::preallocate(table.open(), 0, table.allocated());
  if (!keeps_seal) table.commit(remains.end.offset).next.store(0, relaxed);
  // A commit that lies here could be taken for the successor of one that is yet to be made.
  os::clear_bytes({table.at(remains.taken), table.at(table.allocated())});
  table.clear_index();
  header.taken.store(remains.taken, relaxed);
  header.applied.store(format::origin_offset, relaxed);
  if (has_inherited)
    table.for_each_inherited([&](Record one, std::uint64_t at) { table.inherit(one, at); });
  table.catch_up();
  std::uint64_t names = has_inherited ? 0 : table.totals(format::origin_offset).records();
  for (std::uint64_t number = 0; number < table.layout().buckets; ++number)
    names += table.bucket(number).load(relaxed) != 0 ? 1U : 0U;
  header.names.store(names, relaxed);
  if (!has_inherited) header.copied.store({0, table.layout().records()});
  os::sync(table.open());
  header.synced.store(remains.end.offset, relaxed);
}

// Returns the root's new word.
KeyTables recover_tables(Root& root, KeyTables tables) {
  const bool is_from_memory = root.shared().session.load(relaxed) == 0;
  const auto anchor =
      root.map(tables.is_copying ? tables.other : tables.current, Root::Size::as_it_is);
  if (anchor->inherited_end() > anchor->allocated()) anchor->fail_corrupt(synced_and_lost);
  const Remains first = survey(anchor, is_from_memory);
  anchor->for_each_inherited([&](Record record, std::uint64_t /*offset*/) {
    if (!record.is_intact()) anchor->fail_corrupt(synced_and_lost);
  });
  const auto child = child_of(root, first);
  if (!child && (anchor->header().synced.load(relaxed) == KeyLink::seal ||
                 (is_from_memory && tables.is_copying))) {
    anchor->fail_corrupt(synced_and_lost);
  }
  if (child) rebuild(survey(child, is_from_memory), false, false);
  rebuild(first, true, child != nullptr);
  return child ? KeyTables{child->id(), anchor->id(), true} : KeyTables{anchor->id()};
}

}  // namespace

bool recover_strings(Root& root) {
  peers::Peer& peer = root.peer();
  format::StringsRoot& shared = root.shared();
  // SYNC(session): both loads.
  if (!peer.is_durable() || shared.session.load(seq_cst) == peer.session()) return true;
  const auto lock =
      os::ByteLock::take(peer.directory(), format::strings_file_name, root.inode(), 0);
  if (!lock) return false;
  if (shared.session.load(seq_cst) == peer.session()) return true;

  KeyTables tables = KeyTables::decode(shared.tables.load(relaxed));
  if (tables.current != 0) tables = recover_tables(root, tables);
  root.clear_hazards();
  shared.tables.store(tables.encode(), relaxed);
  shared.last_id.raise(std::max(tables.current, tables.other));
  shared.patience.store(0, relaxed);
  for (auto& place : shared.files) place.store(0, relaxed);
  shared.files[0].store(tables.current, relaxed);
  shared.files[1].store(tables.is_copying ? tables.other : 0, relaxed);
  shared.file_limit.store(2, relaxed);
  os::sync(root.file());  // K3
  shared.synced_tables.store(tables.encode(), relaxed);
  unlink_tables(peer, [&](const std::string& name) {
    return name == root.file_name(tables.current) ||
           (tables.is_copying && name == root.file_name(tables.other));
  });
  os::sync(peer.directory());
  shared.session.store(peer.session(), seq_cst);  // The commit. SYNC(session).
  return true;
}

}  // namespace shmq::keys
