#include "peers/peer.hpp"

#include <sys/stat.h>

#include "os/allocation.hpp"
#include "os/clock.hpp"
#include "os/disk.hpp"
#include "peers/session.hpp"

namespace shmq::peers {
namespace {

using format::store_file_bytes;
using format::store_file_name;
using format::StoreFile;

os::File open_or_create(const os::Directory& directory, const os::Access& access) {
  for (;;) {
    if (auto file = directory.open(store_file_name)) {
      file->keep();
      return std::move(*file);
    }
    // Any peer may remove this name at any time, since the store file then exists.
    PendingFile pending(directory, format::dead_peer, nullptr);
    const os::File fresh = directory.create(pending.name(), access);
    os::punch(fresh, 0, os::page_size());  // Fails now if the file system cannot punch.
    os::preallocate(fresh, 0, store_file_bytes(format::first_doorbells));
    const os::Mapping mapping(fresh, 0, sizeof(StoreFile));
    auto& shared = *reinterpret_cast<StoreFile*>(mapping.data());
    shared.identity = format::make_identity(FileKind::store, os::random_word());
    shared.doorbell_limit.store(format::first_doorbells, relaxed);  // Nobody sees it yet.
    shared.pending_files.store(1, relaxed);  // An earlier creator may have died.
    if (!directory.file_system().is_in_memory) os::sync(fresh);
    pending.publish(store_file_name);
  }
}

// Older builds would not keep the newer words up to date, so this shuts them out. The commit is the
// write of the version, which is all that changes.
void raise_version(const os::Directory& directory, const os::File& file) {
  // Peers of this build attach only once the version has risen, so the version is read second.
  const bool is_in_use = file.is_locked_from(format::lowest_peer);
  if (format::check_identity(file, FileKind::store, 0).version == format::version) return;
  if (is_in_use) {
    os::fail(Errc::version_mismatch,
             directory.label() +
                 " is in use by an older version of shmq; stop those processes, and this one will "
                 "upgrade the store as it opens it");
  }
  file.write_at(offsetof(format::Identity, version), std::as_bytes(std::span(&format::version, 1)));
  if (!directory.file_system().is_in_memory) os::sync(file);
}

}  // namespace

Peer::Peer(const std::filesystem::path& path, const os::Access& access)
    : directory_(path, access),
      file_(open_or_create(directory_, access)),
      store_id_(
          format::check_identity(file_, FileKind::store, store_file_bytes(format::first_doorbells))
              .store),
      first_page_(file_, 0, offsetof(StoreFile, doorbells)),
      mapping_(file_, 0, sizeof(StoreFile), os::Mapping::Start::guarded) {
  if (!guard_if_nearly_full()) restore_allocation();
  if (shared().identity.version != format::version) raise_version(directory_, file_);
  if (directory_.file_system().is_in_memory) {
    // The store may be a copy from a disk. Its checksums lapse, and are made again if it goes back.
    if (shared().durability.boot.load(relaxed) != 0) shared().durability.boot.store(0, relaxed);
    attach();
  } else {
    join_session();
  }
  static_cast<void>(doorbell_limit());
  do_housekeeping([this] { remove_abandoned_files(); });
}

void Peer::restore_allocation() const {
  os::restore_allocation(file_, [this] {
    const std::uint32_t limit = shared().doorbell_limit.load(seq_cst);  // SYNC(limit)
    return std::vector<os::ByteRange>{{0, store_file_bytes(limit)}};
  });
}

bool Peer::guard_if_nearly_full() const {
  if (directory_.file_system().is_in_memory) return false;
  const os::FileSystem disk = os::file_system_of(directory_.file());
  if (disk.free_bytes >= std::min(disk.total_bytes / 16, std::uint64_t{256} << 20)) return false;
  os::depopulate(first_page_.bytes());
  os::depopulate(mapping_.bytes());
  os::drop_cached_pages(file_);
  restore_allocation();
  return true;
}

void Peer::keep_reserve() const noexcept {
  do_housekeeping(
      [this] { os::preallocate(file_, format::reserve_offset, format::reserve_bytes); });
}

void Peer::spend_reserve() const {
  os::punch(file_, format::reserve_offset, std::max(format::reserve_bytes, os::page_size()));
}

void Peer::join_session() {
  const Mount mount = this_mount(directory_.file());
  const format::StoreDurability& words = shared().durability;  // SYNC(session): all.
  const auto is_recovered = [&] { return words.boot.load(seq_cst) == mount.hash; };
  // Where the hash proves nothing, only a living peer shows that the page cache is the same.
  if (!is_recovered() || !(mount.is_unique || is_session_in_use(file_))) {
    recover_store(directory_, file_, shared(), mount);
  }
  attach();
  file_.lock_shared(format::session_byte);  // Forked children inherit it: see session.hpp.
  if (!is_recovered()) recover_store(directory_, file_, shared(), mount);
  session_ = words.session.load(seq_cst);
  if (session_ == 0) format::fail_corrupt(file_.path(), FileKind::store, "it has no session");
}

void Peer::sync() const {
  if (is_durable()) os::sync(file_);
}

// Dying anywhere here wastes a number and nothing else.
std::unique_ptr<Peer::Attachment> Peer::draw_id() const {
  const std::uint64_t number = shared().peers.fetch_add(1, relaxed) + 1;  // Only unique.
  if (number == 0 || number > format::PeerNumber::max) {
    format::fail_corrupt(file_.path(), FileKind::store, "its count of peers is impossible");
  }
  const PeerId id = format::PeerNumber::put(number) | format::PeerPid::put(os::process_id());
  auto attempt = os::ByteLock::try_take(directory_, store_file_name, file_.status().inode, id);
  if (attempt.failure == os::ByteLock::Failure::file_gone) fail_removed();
  if (!attempt.lock) {
    os::fail(Errc::permission_denied,
             "another program holds a lock on " + os::quote(file_.path()) + "; stop it");
  }
  if (is_durable() && await_session(directory_, file_, shared()) != session_) {
    os::fail(Errc::removed, directory_.label() +
                                " was recovered by another process after this program had closed "
                                "shmq's descriptors; open it again");
  }
  return std::make_unique<Attachment>(Attachment{id, std::move(attempt.lock), nullptr});
}

PeerId Peer::attach() {
  Attachment* current = attachments_.newest.load(acquire);  // SYNC(attach)
  while (current == nullptr || !current->lock->is_held()) {
    std::unique_ptr<Attachment> fresh = draw_id();
    fresh->older = current;
    // SYNC(attach). Of threads that attach at once, the first to finish provides the ID.
    if (attachments_.newest.compare_exchange_strong(current, fresh.get(), acq_rel)) {
      current = fresh.release();
    }
  }
  if (!current->lock->rests_on_descriptor()) {
    id_.store(current->id, relaxed);
    incarnation_.store(os::incarnation(), release);  // SYNC(attach): publishes id_.
  }
  return current->id;
}

bool Peer::holds_lock_of(PeerId id) const noexcept {
  const Attachment* const current = attachments_.newest.load(acquire);  // SYNC(attach)
  return current != nullptr && current->id == id && current->lock->is_held();
}

bool Peer::is_alive(PeerId id) const {
  return is(id) || (format::is_possible_peer(id) && file_.is_locked(id));
}

os::Access Peer::access() const { return os::access_of(file_.status()); }

void Peer::fail_removed() const {
  os::fail(Errc::removed, directory_.label() +
                              " was removed while in use; open it again. If this follows a "
                              "logout, set RemoveIPC=no in systemd's logind.conf");
}

std::uint32_t Peer::doorbell_limit() {
  // SYNC(limit): pairs with the raise in add_doorbells().
  const std::uint32_t limit = shared().doorbell_limit.load(seq_cst);
  if (limit != checked_doorbells_.load(relaxed)) {  // Caches a fact about the file.
    if (const format::Fault fault = format::check_doorbell_limit(limit, file_.status().size))
      format::fail_corrupt(file_.path(), FileKind::store, fault);
    checked_doorbells_.store(limit, relaxed);
  }
  return limit;
}

void Peer::add_doorbells(std::uint32_t seen) {
  const auto preallocate = [this](std::uint32_t count) {
    with_space([&] { os::preallocate(file_, 0, store_file_bytes(count)); });
  };
  if (!format::grow_table(shared().doorbell_limit, seen, limits::sleepers_per_store, preallocate)) {
    os::fail(Errc::limit_reached,
             std::to_string(seen) + " threads are asleep in " + directory_.label() +
                 ", which is the limit; let one thread wait on several streams with a Selector");
  }
}

std::string describe(PeerId id) { return "process " + std::to_string(format::PeerPid::get(id)); }

bool Peer::remove_if_abandoned(const std::string& file_name) const {
  if (is_alive(format::peer_in_name(file_name))) return false;
  directory_.unlink(file_name);
  return true;
}

// A living maker that has counted itself and has no file yet loses its count with the dead ones.
// Its subtraction then leaves the count below zero, and the next opener corrects that.
void Peer::remove_abandoned_files() const {
  auto& count = shared().pending_files;
  const std::uint64_t seen = count.load(relaxed);
  if (seen == 0) return;
  bool none_left = true;
  for (const std::string& name : directory_.names()) {
    if (format::role_of(name) == format::Role::pending && !remove_if_abandoned(name))
      none_left = false;
  }
  if (none_left) count.replace(seen, 0, relaxed);
}

// It leaves out the errors that only say that a rival has deleted the key, the group or the store.
void Peer::count_failure(const std::exception& error) const noexcept {
  // Only allocations throw anything else.
  const auto* const known = dynamic_cast<const std::system_error*>(&error);
  const std::error_code code =
      known != nullptr ? known->code() : std::make_error_code(std::errc::not_enough_memory);
  if (code == Errc::stream_deleted || code == Errc::no_such_group || code == Errc::removed) return;

  format::BackgroundFailures& failures = shared().failures;  // Only for show: relaxed.
  failures.last.store(format::FailureCode::put(static_cast<unsigned>(code.value())) |
                          format::FailureIsErrno::put(code.category() != error_category() ? 1 : 0) |
                          format::FailureMs::put(os::wall_ms()),
                      relaxed);
  failures.count.fetch_add(1, relaxed);
}

}  // namespace shmq::peers
