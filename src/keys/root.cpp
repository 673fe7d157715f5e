#include "keys/root.hpp"

#include "os/allocation.hpp"
#include "os/clock.hpp"
#include "os/disk.hpp"

namespace shmq::keys {
namespace {

using format::KeyHazardSlot;
using format::StringsRoot;

constexpr std::uint64_t root_bytes(std::uint32_t hazards) noexcept {
  return offsetof(StringsRoot, hazards) + hazards * sizeof(KeyHazardSlot);
}

}  // namespace

Root::Root(peers::Peer& peer, os::File file)
    : peer_(peer),
      file_(std::move(file)),
      inode_(file_.status().inode),
      mapping_(file_, 0, sizeof(StringsRoot)) {
  file_.keep();
  restore_allocation();
}

os::File Root::create(peers::Peer& peer, const std::string& file_name) {
  os::File file = peer.directory().create(file_name, peer.access());
  peer.with_space([&] { os::preallocate(file, 0, root_bytes(format::first_key_hazards)); });
  const os::Mapping mapping(file, 0, page_bytes);
  auto& shared = *reinterpret_cast<StringsRoot*>(mapping.data());  // Nobody sees it yet.
  shared.identity = format::make_identity(FileKind::strings, peer.store_id());
  // Whoever picks the names should not be able to foresee their buckets.
  shared.seed = static_cast<std::uint64_t>(os::now().time_since_epoch().count());
  shared.session.store(peer.session(), relaxed);
  shared.hazard_limit.store(format::first_key_hazards, relaxed);
  if (peer.is_durable()) os::sync(file);
  return file;
}

void Root::restore_allocation() const {
  os::restore_allocation(file_, [this]() -> std::vector<os::ByteRange> {
    return {{0, file_.status().size}};
  });
}

std::shared_ptr<const Table> Root::map(KeyTableId id, Size size) {
  std::shared_ptr<const Table> table;
  tables_.try_read([&](const auto& tables) {
    for (auto next = tables.begin(); !table && next != tables.end(); ++next) {
      if (auto known = next->lock(); known && known->id() == id) table = std::move(known);
    }
  });
  if (table) return table;

  const std::string name = file_name(id);
  const auto fail = [&](const char* fault) {
    peer_.check_present();
    format::fail_corrupt(peer_.directory().path() / name, FileKind::strings, fault);
  };
  const auto file = peer_.directory().open(name);
  if (!file) fail("it is missing");
  struct {
    format::Identity identity;
    format::KeyTableLayout layout;
    std::uint64_t allocated;
  } front{};
  file->read_start(std::as_writable_bytes(std::span(&front, 1)));
  const std::uint64_t bytes = file->status().size;
  if (front.identity.store != shared().identity.file || !front.layout.is_possible())
    fail("its header is damaged");
  if (size == Size::as_it_is) front.allocated = bytes / page_bytes * page_bytes;
  if (front.allocated > bytes || front.allocated < page_bytes)
    fail("it is shorter than its header says");
  table = std::make_shared<const Table>(peer_, *file, name, id, front.layout, shared().seed);
  table->restore_allocation(*file);
  if (size == Size::as_it_is) table->header().allocated.store(front.allocated, relaxed);
  tables_.try_change([&](auto& tables) {
    std::erase_if(tables, [](const auto& known) { return known.expired(); });
    tables.push_back(table);
  });
  return table;
}

// A spare stays mapped, so that two tables can take turns without a system call.
void Root::remap(Mapped& mapped, std::uint64_t word) {
  // Another thread may have been here when this process was forked.
  if (mapped.word.load(relaxed) == Mapped::changing) std::construct_at(&mapped);
  const auto table = [&](KeyTableId id, bool is_read) -> std::shared_ptr<const Table> {
    std::shared_ptr<const Table> found;
    if (mapped.current && mapped.current->id() == id) found = mapped.current;
    if (mapped.other && mapped.other->id() == id) found = mapped.other;
    if (!is_read) return found;
    if (!found) found = map(id);
    if (found->allocated() < found->inherited_end()) found->fail_corrupt("it is cut short");
    return found;
  };
  const KeyTables tables = KeyTables::decode(word);
  auto current = table(tables.current, tables.current != 0);
  auto other = table(tables.other, tables.is_copying);
  large_indexes_[0].store(current ? current->index_hint() : 0, relaxed);
  large_indexes_[1].store(tables.is_copying ? other->index_hint() : 0, relaxed);
  mapped.word.store(Mapped::changing, seq_cst);
  mapped.current.swap(current);
  mapped.other.swap(other);
  mapped.word.store(word, seq_cst);
}

std::span<KeyHazardSlot> Root::hazards() {
  const std::uint32_t limit = shared().hazard_limit.load(seq_cst);  // SYNC(limit)
  if (limit != checked_hazards_.load(relaxed)) {                    // Caches a fact about the file.
    if (limit < format::first_key_hazards || limit > limits::pins_per_stream ||
        file_.status().size < root_bytes(limit)) {
      format::fail_corrupt(file_.path(), FileKind::strings, format::impossible_table_size);
    }
    checked_hazards_.store(limit, relaxed);
  }
  return {shared().hazards, limit};
}

KeyHazardSlot& Root::find_hazard(PeerId me) {
  for (bool evicts = false;; evicts = !evicts) {
    const std::span<KeyHazardSlot> slots = hazards();
    const std::uint64_t home = format::PeerNumber::get(me) * 4 + thread_home;
    // It goes in steps of a cache line, so that two threads do not settle in one.
    for (std::uint32_t step = 0; step < slots.size(); ++step) {
      const std::uint64_t away = (4 * step + 4 * step / slots.size()) % slots.size();
      KeyHazardSlot& slot = slots[(home + away) % slots.size()];
      const PeerId owner = slot.owner.load(relaxed);  // An ID never returns: the CAS decides.
      if ((owner == 0 || (evicts && !peer_.is_alive(owner))) &&
          slot.owner.replace(owner, me, seq_cst)) {  // SYNC(table pin)
        thread_home += static_cast<std::uint32_t>(away);
        return slot;
      }
    }
    const auto preallocate = [this](std::uint32_t count) {
      peer_.with_space([&] { os::preallocate(file_, 0, root_bytes(count)); });
    };
    if (evicts && !format::grow_table(shared().hazard_limit, slots.size(), limits::pins_per_stream,
                                      preallocate)) {
      os::fail(Errc::limit_reached,
               peer_.directory().label() + " has " + std::to_string(slots.size()) +
                   " views of strings, which is the limit; destroy those that have been read");
    }
  }
}

bool Root::is_pinned(KeyTableId id, const KeyHazardSlot* own) {
  return std::ranges::any_of(hazards(), [&](KeyHazardSlot& slot) {
    const PeerId owner = slot.owner.load(seq_cst);  // SYNC(table pin): both loads.
    if (owner == 0 || &slot == own) return false;
    const std::uint64_t word = slot.tables.load(seq_cst);
    if (!KeyTables::decode(word).reads(id) ||
        (own != nullptr && KeyTables::OnlyAllocates::get(word) != 0)) {
      return false;
    }
    if (peer_.is_alive(owner)) return true;
    slot.owner.replace(owner, 0, seq_cst);
    return false;
  });
}

void Root::clear_hazards() const {
  shared().hazard_limit.store(format::first_key_hazards, relaxed);
  for (KeyHazardSlot& slot : std::span(shared().hazards, format::first_key_hazards))
    slot.owner.store(0, relaxed);
}

// The sealed table is all applied, so it can serve as the parent. If the strings have been cleared
// meanwhile, the seal leads nowhere.
void Pin::follow_seal(KeyLink seal) {
  const KeyTableId sealed = table_->id();
  if (seal.extra() == sealed) table_->fail_corrupt("its seal is wrong");
  const KeyTables next = seal.extra() != 0 ? KeyTables{seal.extra(), sealed, true}
                                           : KeyTables{.other = root().draw_id()};
  auto& tables = root().shared().tables;  // SYNC(table pin)
  for (std::uint64_t seen = tables.load(seq_cst); KeyTables::decode(seen).current == sealed;) {
    if (KeyTables::decode(seen).is_copying) table_->fail_corrupt("it is sealed too early");
    if (tables.compare_exchange(seen, next.encode(), seq_cst)) break;
  }
  renew();
}

}  // namespace shmq::keys
