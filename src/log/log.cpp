#include "log/log.hpp"

#include <algorithm>

#include "format/allocated_ranges.hpp"
#include "os/failure.hpp"
#include "os/private_mappings.hpp"

namespace shmq::log {
namespace {

// Removal must show within a second, and idle sleepers should wake as seldom as that allows.
constexpr std::chrono::milliseconds check_interval{920};

// All streams of all processes check at the same moments. So a thread that sleeps on many wakes
// once, and sleepers share the timer interrupt and the warmed caches.
os::Instant next_check_time() noexcept {
  return os::Instant((os::coarse_now().time_since_epoch() / check_interval + 1) * check_interval);
}

using format::max_file_bytes;

}  // namespace

Log::Log(peers::Peer& peer, const Retention& retention, const os::File& file, std::string file_name)
    : peer_(peer),
      retention_(retention),
      header_page_(file, 0, sizeof(format::StreamHeader)),
      first_zone_(file, 0, format::zone_end(0), os::Mapping::Start::guarded),
      header_(reinterpret_cast<format::StreamHeader*>(header_page_.data())),
      front_(reinterpret_cast<format::StreamFront*>(first_zone_.data())),
      serial_(os::next_serial()),
      is_durable_(peer.is_durable() && format::is_key(header().identity.kind)),
      next_check_(next_check_time()),
      file_name_(std::move(file_name)),
      path_(file.path()),
      private_mappings_(std::make_shared<os::PrivateMappings>()) {
  format::LogDurability& marks = header().durability;
  const auto& promised_size = needs_recovery() ? marks.synced_size : header().file_size;
  const std::uint64_t promised = promised_size.load(seq_cst);  // SYNC(file size)
  const os::FileStatus status = file.status();
  if (status.size < promised) fail_corrupt("it is cut short");
  inode_ = status.inode;
  // Private until the constructor returns.
  known_size_.store(std::min(status.size, max_file_bytes), relaxed);
  zones_[0].store(&first_zone_, relaxed);

  do {  // SYNC(generation): a name is overwritten only after its generation has ended.
    generation_ = header().generation.load(seq_cst) & ~format::generation_is_deleted;
    name_ = name_in(generation_);
  } while (is_renamed());
  if (peer_.guard_if_nearly_full()) {
    guard_against_full_disk(file);
  } else {
    format::restore_allocation(file, needs_recovery());
  }
  // A copy from a disk. What is added in memory has no checksums.
  if (!is_durable_ && marks.session.load(relaxed) != 0) marks.session.store(0, relaxed);
}

Log::~Log() {
  for (unsigned zone = 1; zone < format::zone_count; ++zone) delete zones_[zone].load(relaxed);
}

std::string Log::name_in(std::uint32_t generation) const {
  const std::size_t size =
      header().name_sizes[format::name_index(generation)].load(seq_cst);  // SYNC(generation)
  if (size > limits::stream_name_bytes) fail_corrupt("its name is too long");
  return {format::name_index(generation) == 0 ? header().name : front().second_name, size};
}

std::string Log::title() const { return format::noun(kind()) + (" " + os::quote(name_)); }

std::byte* Log::map(std::uint64_t offset, std::uint64_t size) {
  const os::File file = reopen();
  const std::uint64_t file_size = std::min(file.status().size, max_file_bytes);
  known_size_.store(file_size, relaxed);  // SYNC(file size)
  const unsigned zone = format::zone_of(offset);
  if (offset < sizeof(format::StreamFront) || offset >= file_size || size > file_size - offset ||
      offset + size > format::zone_end(zone)) {
    fail_corrupt(format::extent_outside_file);
  }

  const std::uint64_t start = format::zone_start(zone);
  const os::Mapping* mapping = zones_[zone].load(acquire);  // SYNC(zone)
  if (mapping == nullptr) {
    auto fresh = std::make_unique<os::Mapping>(file, start, format::zone_end(zone) - start,
                                               os::Mapping::Start::guarded);
    // SYNC(zone): publishes the Mapping to this process's other threads.
    if (zones_[zone].compare_exchange_strong(mapping, fresh.get(), acq_rel)) {
      mapping = fresh.release();
    }
  }
  return mapping->data() + (offset - start);
}

std::shared_ptr<std::byte> Log::map_private(std::span<const std::byte> bytes) const {
  static_assert(sizeof(format::StreamFront) >= 64 << 10, "entries lie beyond the first page");
  for (unsigned zone = 0; zone < format::zone_count; ++zone) {
    const os::Mapping* mapping = zones_[zone].load(acquire);  // SYNC(zone)
    if (mapping == nullptr) continue;
    const std::size_t size = mapping->bytes().size();
    const std::uintptr_t into = reinterpret_cast<std::uintptr_t>(bytes.data()) -
                                reinterpret_cast<std::uintptr_t>(mapping->data());
    if (into >= size || bytes.size() > size - into) continue;
    return private_mappings_->map({format::zone_start(zone) + into, bytes.size()},
                                  [this] { return reopen(); });
  }
  return nullptr;
}

std::uint64_t Log::allocate_extent(std::uint64_t size) {
  std::uint64_t end = header().extents_end.load(relaxed);  // The CAS alone makes it unique.
  for (;;) {
    if (end < sizeof(format::StreamFront) || end % page_bytes != 0 || end > max_file_bytes) {
      fail_corrupt("its extents end at an impossible place");
    }
    std::uint64_t offset = end;
    while (offset + size > format::zone_end(format::zone_of(offset))) {
      offset = format::zone_end(format::zone_of(offset));
    }
    if (offset + size > max_file_bytes) {
      os::fail(Errc::limit_reached,
               title() + " has used all 4 TiB of its file's offsets; use fewer groups on it");
    }
    const std::uint64_t new_end = format::round_up(offset + size, page_bytes);
    if (header().extents_end.compare_exchange(end, new_end, relaxed)) return offset;
  }
}

void Log::preallocate(std::uint64_t offset, std::uint64_t size) {
  peer_.with_space([&] { preallocate_from_free_space(offset, size); });
}

void Log::preallocate_from_free_space(std::uint64_t offset, std::uint64_t size) {
  if (offset > max_file_bytes) fail_corrupt(format::extent_outside_file);
  os::preallocate(reopen(), offset, size);
  header().file_size.raise(offset + size);  // SYNC(file size): only once the file is that long.
}

void Log::preallocate(const void* in_front, std::uint64_t size) {
  const auto offset = static_cast<const std::byte*>(in_front) - first_zone_.data();
  preallocate(static_cast<std::uint64_t>(offset), size);
}

void Log::punch(std::uint64_t offset, std::uint64_t size) {
  if (offset < sizeof(format::StreamFront) || offset > max_file_bytes) {
    fail_corrupt(format::extent_outside_file);
  }
  os::punch(reopen(), offset, size);
}

bool Log::mark_if_expired() const noexcept {
  const std::uint64_t now_ms = os::wall_ms();
  // SYNC(expiry): either this CAS or one that puts the deadline off fails.
  for (std::uint64_t seen = header().deadline.load(seq_cst); seen != 0 && seen < now_ms;) {
    if (seen == format::deadline_passed ||
        header().deadline.compare_exchange(seen, format::deadline_passed, seq_cst)) {
      return true;
    }
  }
  return false;
}

os::Instant Log::next_tick() const noexcept {
  os::Instant next = next_check_.load(relaxed) + os::coarse_lag;
  const std::uint64_t due = header().next_due.load(seq_cst);  // SYNC(wake)
  if (due != 0) next = std::min(next, os::instant_after(due - 1));
  const std::uint64_t deadline = header().deadline.load(seq_cst);  // SYNC(wake)
  return deadline == 0 ? next : std::min(next, os::instant_after(deadline));
}

void Log::check_present() {
  const os::Instant next = next_check_time();
  if (!is_linked()) fail_gone();
  if (peer_.guard_if_nearly_full()) guard_against_full_disk(reopen());
  next_check_.store(next, relaxed);
}

// See Peer::guard_if_nearly_full().
void Log::guard_against_full_disk(const os::File& file) {
  os::depopulate(header_page_.bytes());
  for (const auto& zone : zones_) {
    const os::Mapping* mapping = zone.load(acquire);  // SYNC(zone)
    if (mapping != nullptr) os::depopulate(mapping->bytes());
  }
  private_mappings_->drop_idle();
  os::drop_cached_pages(file);
  format::restore_allocation(file, needs_recovery());
}

std::unique_ptr<os::ByteLock> Log::lock() const {
  auto lock = os::ByteLock::take(peer_.directory(), file_name_, inode_, administration_byte);
  if (!lock) fail_gone();
  return lock;
}

os::File Log::reopen() const {
  auto file = peer_.directory().reopen(file_name_, inode_);
  if (!file) fail_gone();
  return std::move(*file);
}

bool Log::is_intact() const {
  const auto file = peer_.directory().reopen(file_name_, inode_);
  if (!file || file->status().size < known_size_.load(relaxed)) return false;  // SYNC(file size)
  format::check_identity(*file, FileKind::stream, format::first_file_bytes);
  return true;
}

void Log::fail_gone() const {
  check_not_deleted();  // A deletion sets the flag before it unlinks the file.
  os::fail(Errc::removed, "the file of " + title() + " was removed from " +
                              os::quote(peer_.directory().path().native()) +
                              " while in use; open the store again. If this follows a logout, set "
                              "RemoveIPC=no in systemd's logind.conf");
}

void Log::fail_corrupt(const char* fault) const { format::fail_corrupt(path_, kind(), fault); }

void Log::fail_deleted() const {
  const char* const fate = has_expired() ? " has expired" : " was deleted";
  os::fail(Errc::stream_deleted,
           title() + (is_renamed() ? " was renamed" : fate) + "; ask the store for it again");
}

}  // namespace shmq::log
