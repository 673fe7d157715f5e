#include "observe/observed_store.hpp"

#include <sys/stat.h>

#include "format/hash.hpp"
#include "format/subscribers.hpp"
#include "observe/string_count.hpp"
#include "os/failure.hpp"
#include "os/file_system.hpp"
#include "peers/session.hpp"
#include "peers/syncing.hpp"

namespace shmq::observe {
namespace {

using format::lowest_peer;
using format::StoreFile;

bool holds_keys(const os::Folder& folder) {
  return std::ranges::any_of(folder.names(), [&](const std::string& name) {
    const Role role = role_of(name);
    return (role == Role::key || role == Role::strings) && is_own_file(folder, name);
  });
}

// Returns zero for a figure that cannot be read. check_store_files() reports the cause.
template <class Count>
std::uint64_t or_zero(Count count) {
  try {
    return count();
  } catch (const Damage&) {
  } catch (const Error&) {
  }
  return 0;
}

}  // namespace

bool is_own_file(const os::Folder& folder, const std::string& name) {
  const Role role = role_of(name);
  const auto status = role == Role::foreign ? std::nullopt : folder.status(name);
  if (!status) return false;
  if (role == Role::doorbell) return S_ISFIFO(status->mode);
  if (role == Role::socket) return S_ISSOCK(status->mode);
  // These may still be empty.
  if (role == Role::pending || role == Role::table) return S_ISREG(status->mode);
  const auto file = S_ISREG(status->mode) ? folder.open(name) : std::nullopt;
  std::array<char, 8> start{};
  if (file) file->read_start(std::as_writable_bytes(std::span(start)));
  return start == format::magic;  // Every version has the same.
}

void clear_staging_directory(const os::Folder& store) {
  if (!store.status(format::staging_directory_name)) return;
  const os::Folder folder(store.path() / format::staging_directory_name);
  for (const std::string& name : folder.names()) {
    if (is_own_file(folder, name)) folder.unlink(name);
  }
  folder.remove();
}

ObservedStore::ObservedStore(std::filesystem::path path)
    : folder_(std::move(path)), is_on_disk_(!folder_.is_in_memory()) {
  if (!is_own_file(folder_, format::store_file_name) && !holds_keys(folder_)) {
    throw Error(
        std::make_error_code(std::errc::no_such_file_or_directory),
        os::quote(folder_.path().native()) + " is not a store: it has none of shmq's files");
  }
  refresh();
}

void ObservedStore::refresh() {
  file_.reset();
  front_.reset();
  store_error_.reset();
  free_bytes_ = folder_.free_bytes();
  try {
    auto file = folder_.open(format::store_file_name);
    if (!file) {
      os::fail(Errc::removed,
               "the file \"store\" is missing from " + os::quote(folder_.path().native()));
    }
    file_.emplace(std::move(*file)).keep();
    format::check_identity(*file_, FileKind::store,
                           format::store_file_bytes(format::first_doorbells));
    front_.emplace(*file_, 0);
  } catch (const Error& error) {
    store_error_ = error;
  } catch (const Damage& damage) {
    store_error_.emplace(Errc::corrupt, "the file \"store\" is corrupt: " + damage.fault);
  }
  const auto expected_boot = [this] {
    // Format 2 names the boot alone, and not the mount.
    return front()->identity.version == 2 ? format::hash(os::boot_id().value_or("")) | 1
                                          : peers::this_mount(folder_.file()).hash;
  };
  // A container may show another boot or mount than the one in which the peers are running.
  awaits_recovery_ =
      is_on_disk_ &&
      (!front_ || (peek(front()->durability.boot) != expected_boot() && peers().empty()));
}

std::vector<PeerId> ObservedStore::peers() const {
  if (!file_) return {};
  std::vector<PeerId> found = os::locked_bytes(*file_, lowest_peer);
  std::erase_if(found, [](PeerId peer) { return process_of(peer) == 0; });  // Other locks.
  std::ranges::sort(found);
  return found;
}

bool ObservedStore::is_alive(PeerId peer) const {
  return file_ && peer >= lowest_peer && format::is_possible_peer(peer) && file_->is_locked(peer);
}

std::optional<PeerId> ObservedStore::sleeper(std::uint64_t waiter) const {
  const std::uint32_t index = format::WaiterDoorbell::get32(waiter);
  const std::uint64_t offset = offsetof(StoreFile, doorbells) + index * sizeof(format::Doorbell);
  format::Doorbell doorbell{};
  if (file_) file_->read_at(offset, std::as_writable_bytes(std::span(&doorbell, 1)));
  if (format::WaiterTag::get(waiter) != 0) {
    // A selector's idle member counts while the selector itself is asleep.
    const std::uint64_t forward = peek(doorbell.forward);
    const bool forwards = peek(doorbell.ready_set) == format::ReadySetGeneration::get(waiter) &&
                          forward != 0 && format::WaiterTag::get(forward) == 0;
    return forwards ? sleeper(forward) : std::nullopt;
  }
  const PeerId owner = peek(doorbell.owner);
  if (peek(doorbell.word) >> 1 != format::WaiterTicket::get(waiter) || !is_alive(owner))
    return std::nullopt;
  return owner;
}

std::uint64_t ObservedStore::count_subscribers() const {
  using format::SubscribersFile;
  const auto file = folder_.open(format::subscribers_file_name);
  if (!file) return 0;
  const auto limit =
      checked_limit(copy_value<std::uint32_t>(*file, offsetof(SubscribersFile, limit)),
                    limits::subscribers_per_store);
  std::uint64_t living = 0;
  for (const auto& slot :
       copy_array<format::SubscriberSlot>(*file, offsetof(SubscribersFile, slots), limit)) {
    const format::Pair word = peek(slot.word);
    const auto state =
        static_cast<format::SubscriberState>(format::SubscriberStateBits::get(word.low));
    if (state > format::SubscriberState::closing) throw Damage{"a subscriber's state is unknown"};
    if (state == format::SubscriberState::live && is_alive(word.high)) ++living;
  }
  return living;
}

StoreView ObservedStore::describe() const {
  StoreView view;
  for (const std::string& name : folder_.names()) {
    const Role role = role_of(name);
    const auto status = role == Role::foreign ? std::nullopt : folder_.status(name);
    if (!status) continue;
    if (!is_temporary(role) || status->links == 1) view.memory_bytes += status->memory;
    if (role == Role::key) ++view.logs;
    if (role == Role::store) view.mode = status->mode & DEFFILEMODE;
  }
  for (const PeerId peer : peers()) view.peers.push_back(process_of(peer));
  view.strings = or_zero([&] { return persistently([&] { return count_strings(folder_); }); });
  view.subscribers = or_zero([&] { return count_subscribers(); });
  view.free_bytes = free_bytes_;
  view.owner = folder_.file().status().owner;
  if (is_on_disk_)
    view.sync = peers::decode_sync_policy(front_ ? peek(front()->durability.policy) : 0);
  view.awaits_recovery = awaits_recovery_;
  view.background_failures = front_ ? peek(front()->failures.count) : 0;
  return view;
}

}  // namespace shmq::observe
