#include "log/catalogue.hpp"

#include <algorithm>
#include <bit>
#include <boost/algorithm/hex.hpp>
#include <boost/uuid/name_generator_sha1.hpp>

#include "log/checksum.hpp"
#include "log/claim.hpp"
#include "log/cut.hpp"
#include "log/recovery.hpp"
#include "log/renaming.hpp"
#include "log/settings.hpp"
#include "log/sync.hpp"
#include "log/unlinking.hpp"
#include "log/wait_list.hpp"
#include "os/allocation.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"
#include "peers/background.hpp"
#include "peers/pending_file.hpp"
#include "peers/syncing.hpp"

namespace shmq::log {
namespace {

using format::page_bytes;
using format::StreamFront;

constexpr std::uint32_t first_segment_bytes = format::min_segment_bytes;
constexpr std::uint64_t first_file_bytes = sizeof(StreamFront) + first_segment_bytes;
constexpr std::uint64_t default_capacity = std::uint64_t{256} << 20;

std::string_view suffix(FileKind kind) { return format::is_key(kind) ? ".stream" : ".inbox"; }

bool is_plain(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= '0' && byte <= '9') || byte == '_' || byte == '-' || byte == ':' || byte == '.';
}

// For a log that is marked as deleted or has been renamed. A later life than the handle's is left
// to its own openers.
void free_destroyed(Log& log) {
  if (log.is_renamed()) return sync_front(log);
  keep_file_for_saver(log);
  peers::after_commit(log.peer(), [&] {
    sync_front(log);  // Or recovery would take what follows for damage.
    // Idle handles keep the file mapped, and should not keep its memory.
    retire_all(log);
    free_all_idle_slots(log);
  });
  unlink_destroyed(log);
  if (log.is_durable()) os::sync(log.peer().directory());
}

void finish_destruction(Log& log) {
  wake_everyone(log);
  free_destroyed(log);
}

// Empty if the log is wanted. Otherwise it is marked as deleted or has been renamed, and the result
// says whether this call made the commit.
std::optional<bool> commit_destruction(Log& log, const std::function<bool()>& unwanted) {
  try {
    Pin pin(log);
    for (bool committed = false; !committed;) {
      const Tail tail = find_tail(pin);
      if (!unwanted()) return std::nullopt;
      log.check_not_deleted();  // To a handle whose log has been renamed, it looks empty.
      log.holders().before_destruction(log);
      mark_cut(log);
      committed = tail.segment
                      .link(tail.end.link_offset)  // The commit. SYNC(commit).
                      .replace(format::link_empty, format::link_destroyed, seq_cst);
    }
  } catch (const Error& error) {
    if (error.code() != Errc::stream_deleted || !is_destroyed(log)) throw;
    return false;
  }
  log.mark_deleted();
  return true;
}

// For a log whose name is not its file's. False if a rename has come between, so that the name has
// to be opened again.
bool check_other_name(const Log& log) {
  if (is_open_by_other_name(log)) return true;
  if (!log.is_linked() || is_open_by_other_name(log) || log.is_renamed()) return false;
  os::fail(Errc::foreign_file, os::quote(log.path()) + " holds " + log.title() +
                                   ", so it has been renamed or copied; undo that");
}

// Nobody else can see the file yet, so every store is relaxed.
void initialise(StreamFront& front, std::uint64_t capacity, std::uint64_t policy) {
  constexpr SegmentRef first{1, 0};
  format::StreamHeader& header = front.header;
  header.tail.store(first.encode(), relaxed);
  header.capacity.store(capacity, relaxed);
  header.policy.store(policy, relaxed);
  header.slot_limit.store(format::first_slots, relaxed);
  header.seat_limit.store(format::first_seats, relaxed);
  header.extents_end.store(first_file_bytes, relaxed);
  header.file_size.store(first_file_bytes, relaxed);
  front.for_entries.limit.store(format::first_waiters, relaxed);
  front.for_room.limit.store(format::first_waiters, relaxed);

  format::Slot& slot = front.slots[first.slot];
  slot.word.low.store(format::slot_word(format::SlotState::live, first.sequence), relaxed);
  slot.extent.store(format::ExtentPage::put(sizeof(StreamFront) / page_bytes) |
                        format::ExtentLog2::put(std::countr_zero(first_segment_bytes)),
                    relaxed);
  slot.room.store(first_segment_bytes, relaxed);
  reinterpret_cast<format::SegmentHeader*>(&front + 1)
      ->taken.store(format::Progress{0, format::first_link}.encode(), relaxed);
}

void create_from_free_space(peers::Peer& peer, FileKind kind, std::string_view name,
                            const StreamOptions& options) {
  const os::Directory& directory = peer.directory();
  const std::string file_name = file_name_for(kind, name);
  peers::PendingFile pending(peer);
  const os::File file = directory.create(pending.name(), peer.access());
  static_assert(format::first_slots * sizeof(format::SlotColumns) <= page_bytes &&
                format::first_seats * sizeof(format::Seat) <= page_bytes &&
                first_segment_bytes == page_bytes);
  for (const std::uint64_t offset :
       {offsetof(StreamFront, header), offsetof(StreamFront, slots), offsetof(StreamFront, columns),
        offsetof(StreamFront, seats), offsetof(StreamFront, for_entries),
        offsetof(StreamFront, for_room), sizeof(StreamFront)}) {
    os::back(file, offset, page_bytes);
  }

  const os::Mapping mapping(file, 0, first_file_bytes);
  auto& front = *reinterpret_cast<StreamFront*>(mapping.data());
  front.header.identity = format::make_identity(kind, peer.store_id());
  front.header.name_sizes[0].store(static_cast<std::uint32_t>(name.size()), relaxed);
  std::ranges::copy(name, front.header.name);
  initialise(
      front,
      options.capacity
          ? format::setting_chosen | *options.capacity
          : std::clamp(directory.room_bytes() / 4, limits::min_capacity, default_capacity),
      options.policy ? format::setting_chosen | static_cast<std::uint8_t>(*options.policy) : 0);
  const bool durable = peer.is_durable() && format::is_key(kind);
  if (durable) {
    front.header.durability.session.store(peer.session(), relaxed);
    reinterpret_cast<format::SegmentHeader*>(&front + 1)->checksum =
        segment_checksum(front.header.identity.file, 1, 0, Id::min());
    os::sync(file);
  }
  pending.publish(file_name);
  if (durable && peers::sync_policy(peer).mode == SyncPolicy::Mode::always) os::sync(directory);
}

}  // namespace

// Percent-encoded, and shortened with a hash if need be; the header holds the true name.
std::string file_name_for(FileKind kind, std::string_view name) {
  if (name.size() > limits::stream_name_bytes) {
    os::fail(Errc::too_large, "a key's name may have " + std::to_string(limits::stream_name_bytes) +
                                  " bytes, not " + std::to_string(name.size()) + "; shorten it");
  }
  std::string encoded;
  for (const char& byte : name) {
    const bool misleads = encoded.empty() && (byte == '.' || byte == '-');
    if (is_plain(byte) && !misleads) {
      encoded += byte;
    } else {
      boost::algorithm::hex(&byte, &byte + 1, std::back_inserter(encoded += '%'));
    }
  }
  constexpr std::size_t longest = 200;
  if (encoded.empty() || encoded.size() > longest) {
    const auto hash =
        boost::uuids::name_generator_sha1(boost::uuids::uuid{})(name.data(), name.size());
    encoded.resize(std::min(encoded.size(), longest));
    boost::algorithm::hex(hash.begin(), hash.end(), std::back_inserter(encoded += '='));
  }
  return encoded += suffix(kind);
}

std::unique_ptr<Log> map_log_file(peers::Peer& peer, const Family& family,
                                  const std::string& file_name) {
  const auto file = peer.directory().open(file_name);
  if (!file) return nullptr;
  const format::Identity identity = format::check_identity(*file, family.kind, first_file_bytes);
  if (family.is_exclusive && identity.kind != family.kind) return nullptr;
  if (identity.store != peer.store_id()) {
    peer.check_present();
    os::fail(Errc::foreign_file,
             os::quote(file->path()) +
                 " was made in another store, or the file \"store\" beside it has been replaced; "
                 "move it back to its own store, or delete the stream");
  }
  return std::make_unique<Log>(peer, family.holders(identity.kind), *file, file_name);
}

std::unique_ptr<Log> open_log_file(peers::Peer& peer, const Family& family,
                                   const std::string& file_name) {
  while (auto log = map_log_file(peer, family, file_name)) {
    const bool by_own_name = file_name_for(kind_of(*log), log->name()) == file_name;
    if (!by_own_name && !check_other_name(*log)) continue;
    try {
      if (log->needs_recovery() && !recover(*log)) break;
      if (!is_destroyed(*log)) {
        // A rename that was under way a moment ago may have ended, and taken this name away.
        if (!advance_rename(*log, family) && by_own_name) return log;
      } else if (!log->is_renamed()) {
        finish_destruction(*log);
        break;
      }
    } catch (const Error& error) {
      // Whoever ends the rename unlinks the old name, through which the file had to be reopened.
      if (error.code() != Errc::removed || by_own_name || log->is_linked()) throw;
    }
  }
  return nullptr;
}

std::unique_ptr<Log> open_log(peers::Peer& peer, const Family& family, std::string_view name) {
  auto log = open_log_file(peer, family, file_name_for(family.kind, name));
  if (log && log->name() != name) {
    os::fail(Errc::invalid_argument, "the name " + os::quote(name) + " has the same hash as " +
                                         log->title() + "; change it");
  }
  return log;
}

void create_log(peers::Peer& peer, FileKind kind, std::string_view name,
                const StreamOptions& options) {
  peer.with_space([&] { create_from_free_space(peer, kind, name, options); });
}

std::vector<std::string> log_files(peers::Peer& peer, FileKind kind) {
  std::vector<std::string> files;
  for (std::string& name : peer.directory().names()) {
    if (name.ends_with(suffix(kind))) {
      files.push_back(std::move(name));
    } else if (is_kept_name(name)) {
      peers::do_housekeeping(peer, [&] { remove_if_not_kept(peer, name); });
    } else if (is_grave(name)) {
      peers::do_housekeeping(peer, [&] { bury(peer.directory(), name); });
    } else if (peers::is_pending_name(name)) {
      peers::do_housekeeping(peer, [&] { peers::remove_if_abandoned(peer, name); });
    }
  }
  return files;
}

void for_each_log(peers::Peer& peer, const Family& family, const std::function<void(Log&)>& visit) {
  for (const std::string& file_name : log_files(peer, family.kind)) {
    if (const auto log = open_log_file(peer, family, file_name)) visit(*log);
  }
}

bool is_destroyed(Log& log) {
  try {
    log.check_not_deleted();
    Pin pin(log);
    find_tail(pin);
    return false;
  } catch (const Error& error) {
    if (error.code() != Errc::stream_deleted) throw;
    return true;
  }
}

bool destroy_log(Log& log) {
  return destroy_log_if(log, [] { return true; });
}

bool destroy_log_if(Log& log, const std::function<bool()>& unwanted) {
  const std::optional<bool> committed = commit_destruction(log, unwanted);
  if (committed) finish_destruction(log);
  return committed.value_or(false);
}

Eviction::Eviction(Log& log, const std::function<bool()>& unwanted) : log_(log) {
  const std::optional<bool> committed = commit_destruction(log, unwanted);
  committed_ = committed.value_or(false);
  try {
    if (committed) free_destroyed(log);
  } catch (...) {
    wake_everyone(log);
    throw;
  }
}

Eviction::~Eviction() { wake_everyone(log_); }

bool remove_log_file(peers::Peer& peer, FileKind kind, std::string_view name) {
  return unlink_log_file(peer, file_name_for(kind, name));
}

bool unlink_log_file(peers::Peer& peer, const std::string& file_name) {
  const auto file = peer.directory().open(file_name);
  const bool removed = file && unlink_file(peer.directory(), {file_name, file->status().inode});
  if (removed && peer.is_durable()) os::sync(peer.directory());
  return removed;
}

}  // namespace shmq::log
