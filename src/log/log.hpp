// The open file of a stream, a list or an inbox: its mappings, its pages, and whether it exists.
//
// No descriptor is kept, since a process may hold 10,000 streams open. The rare calls that need one
// reopen the file by name.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>

#include <shmq/error.hpp>
#include <shmq/id.hpp>

#include "format/stream_file.hpp"
#include "os/clock.hpp"
#include "os/table_place.hpp"
#include "peers/peer.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {
class PrivateMappings;
}

namespace shmq::log {

class Log;
class Segment;

/// Why a log needs recovery.
enum class RecoveryCause : std::uint8_t {
  power_loss,  ///< Or a clean reboot, which cannot be told from one.
  memory,      ///< It has been copied to the disk from a store in memory.
};

/// Whatever keeps a segment from retiring: a stream's groups, or a list's elements.
class Retention {
 public:
  /// Whether there is a group, and every group has finished with this sealed segment.
  [[nodiscard]] virtual bool is_consumed(const Segment& /*segment*/) const { return false; }
  /// Whether any entry of the segment is delivered and not acknowledged.
  [[nodiscard]] virtual bool has_pending(const Segment& /*segment*/) const { return false; }
  /// Whether at most `most` of the first `count` entries of a segment, sealed or not, are still
  /// retained. False if there is no group. Only an estimate.
  [[nodiscard]] virtual bool holds_at_most(const Segment& /*segment*/, std::uint32_t /*count*/,
                                           std::uint32_t /*most*/) const {
    return false;
  }
  /// What retains the segment and what would free it, for the "full" error.
  [[nodiscard]] virtual std::string explain(const Segment& /*segment*/) const {
    return "it has not been read; read it";
  }
  /// Makes the delivery or element states match the surviving entries: see durability/recovery.hpp.
  virtual void recover(Log& /*log*/, RecoveryCause /*cause*/) const {}
  /// Before a sync: writes whatever recovery would need and a dead peer has left unwritten.
  virtual void before_sync(Log& /*log*/) const {}
  /// For a sealed segment that is about to retire, and may yet stay. Returns whether that could
  /// drop pending entries; whoever retires it then calls after_dropping(), with it still pinned.
  [[nodiscard]] virtual bool before_retiring(const Segment& /*segment*/) const { return false; }
  virtual void after_dropping(const Segment& /*segment*/) const {}
  /// The last chance to read a log that is about to be deleted. The deletion may yet not happen.
  virtual void before_destruction(Log& /*log*/) const {}
};

/// For a log whose entries nothing retains.
inline constexpr Retention no_retention;

class Log : boost::noncopyable {
 public:
  Log(peers::Peer& peer, const Retention& retention, const os::File& file, std::string file_name);
  ~Log();

  /// On a disk, the standing request to sync this log later. Whoever opens the log sets it.
  std::shared_ptr<peers::FlushRequest> flush_request;
  /// What keeps this open, if that can be shared. Only then can a sync of it be deferred.
  std::weak_ptr<const void> owner;

  [[nodiscard]] peers::Peer& peer() const noexcept { return peer_; }
  [[nodiscard]] const Retention& retention() const noexcept { return retention_; }
  [[nodiscard]] FileKind kind() const noexcept { return header().identity.kind; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// The name generation that this handle belongs to.
  [[nodiscard]] std::uint32_t generation() const noexcept { return generation_; }
  [[nodiscard]] std::string name_in(std::uint32_t generation) const;
  /// Differs from that of every other Log that this process has had. Never zero.
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }
  /// Where each thread keeps what it remembers of this log.
  [[nodiscard]] std::size_t thread_place() const noexcept { return thread_place_.index(); }
  /// For messages: `stream "orders"`.
  [[nodiscard]] std::string title() const;
  /// Whether it is a key of a store on a disk.
  [[nodiscard]] bool is_durable() const noexcept { return is_durable_; }
  [[nodiscard]] bool needs_recovery() const noexcept {
    return is_durable_ &&
           header().durability.session.load(seq_cst) != peer_.session();  // SYNC(session)
  }

  /// Use header() for the header, which is not accessible here: see os::Mapping::Start.
  [[nodiscard]] format::StreamFront& front() const noexcept { return *front_; }
  [[nodiscard]] format::StreamHeader& header() const noexcept { return *header_; }

  /// The address of an extent that shared bytes name. Throws Errc::corrupt if outside the file.
  [[nodiscard, gnu::always_inline]] std::byte* at(std::uint64_t offset, std::uint64_t size) {
    // SYNC(file size): only caches what fstat said, so no order is needed.
    const std::uint64_t file_size = known_size_.load(relaxed);
    if (offset >= sizeof(format::StreamFront) && offset < file_size && size <= file_size - offset) {
      const unsigned zone = format::zone_of(offset);
      const os::Mapping* mapping = zones_[zone].load(acquire);  // SYNC(zone)
      if (mapping != nullptr && offset + size <= format::zone_end(zone)) [[likely]] {
        return mapping->data() + (offset - format::zone_start(zone));
      }
    }
    return map(offset, size);
  }

  /// As Batch::map_private(). Null if the bytes are not in this log's mappings.
  [[nodiscard]] std::shared_ptr<std::byte> map_private(std::span<const std::byte> bytes) const;

  /// A range of the file that nobody else has. Dying before it is recorded somewhere skips those
  /// offsets, which take no memory.
  [[nodiscard]] std::uint64_t allocate_extent(std::uint64_t size);
  /// On a full file system, preallocate() first frees consumed history in any key of the store.
  void preallocate(std::uint64_t offset, std::uint64_t size);
  void preallocate(const void* in_front, std::uint64_t size);
  void preallocate_from_free_space(std::uint64_t offset, std::uint64_t size);
  void punch(std::uint64_t offset, std::uint64_t size);
  [[nodiscard]] std::uint64_t memory_bytes() const { return reopen().status().memory; }

  /// The value of a table's limit word, checked.
  [[nodiscard, gnu::always_inline]] std::uint32_t limit(const format::Shared<std::uint32_t>& word,
                                                        std::size_t most) const {
    const std::uint32_t limit = word.load(seq_cst);  // SYNC(limit)
    if (!format::is_possible_limit(limit, most)) [[unlikely]]
      fail_corrupt(format::impossible_table_size);
    return limit;
  }

  /// Also if it has been renamed. Costs one shared load.
  [[nodiscard, gnu::always_inline]] bool is_deleted() const noexcept {
    return header().generation.load(seq_cst) != generation_;  // SYNC(wake)
  }
  /// Throws Errc::stream_deleted.
  [[gnu::always_inline]] void check_not_deleted() const {
    if (is_deleted()) [[unlikely]]
      fail_deleted();
  }
  [[nodiscard]] bool is_renamed() const noexcept {
    const std::uint32_t current = header().generation.load(seq_cst);  // SYNC(generation)
    return (current & ~format::generation_is_deleted) != generation_;
  }
  /// For whoever has seen or made a "destroyed" link.
  void mark_deleted() const noexcept {
    header().generation.fetch_or(format::generation_is_deleted, seq_cst);  // SYNC(wake)
  }
  /// Whether the key's deadline has passed. Once true, it stays so.
  [[nodiscard]] bool has_expired() const noexcept {
    return header().deadline.load(seq_cst) != 0 && mark_if_expired();  // SYNC(expiry)
  }
  /// Throws Errc::stream_deleted if the log is deleted, renamed or expired. About once a second it
  /// also asks the kernel whether to throw Errc::removed, and then returns true, so that the caller
  /// can do periodic work of its own.
  [[gnu::always_inline]] bool check_usable() {
    check_not_deleted();
    if (has_expired()) [[unlikely]]
      fail_deleted();
    if (os::coarse_now() < next_check_.load(relaxed)) [[likely]]
      return false;
    check_present();
    return true;
  }
  /// For a caller that has just read the wall clock: calls check_usable() once in a millisecond.
  /// That caller must also call check_not_deleted(), or find the tail.
  [[gnu::always_inline]] bool check_usable(std::uint64_t wall_ms) {
    if (wall_ms == checked_ms_.load(relaxed)) [[likely]]  // Only a timer.
      return false;
    const bool is_due = check_usable();
    checked_ms_.store(wall_ms, relaxed);
    return is_due;
  }
  /// Brings the next periodic check forward.
  void check_again_in(Duration time) noexcept {
    next_check_.store(os::coarse_now() + time, relaxed);
  }
  /// When a sleeper must wake to call check_usable(). Call it after enlist(), since whoever sets a
  /// nearer deadline rings only the sleepers on the wait lists.
  [[nodiscard]] os::Instant next_tick() const noexcept;
  [[nodiscard]] bool is_linked() const { return peer_.directory().holds(file_name_, inode_); }

  /// For a stream that is used again after a time without handles: checks its file as an opener
  /// would, before anything touches the mapping. False if the file has gone or been cut.
  [[nodiscard]] bool is_intact() const;

  /// For a write that fails for lack of room, of spare segments or of space.
  void count_refusal() const noexcept { header().refused.fetch_add(1, relaxed); }  // Only for show.

  /// Waits for the administration lock.
  [[nodiscard]] std::unique_ptr<os::ByteLock> lock() const;
  [[nodiscard]] const std::string& file_name() const noexcept { return file_name_; }
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] os::File reopen() const;
  [[nodiscard]] os::Inode inode() const noexcept { return inode_; }

  /// Throws Errc::corrupt if a decoder has found a fault.
  [[gnu::always_inline]] void check(format::Fault fault) const {
    if (fault != nullptr) [[unlikely]]
      fail_corrupt(fault);
  }
  [[noreturn]] void fail_corrupt(const char* fault) const;
  [[noreturn]] void fail_deleted() const;
  /// For when the log's name no longer leads to its file.
  [[noreturn]] void fail_gone() const;

 private:
  std::byte* map(std::uint64_t offset, std::uint64_t size);
  [[nodiscard]] bool mark_if_expired() const noexcept;
  void check_present();
  void guard_against_full_disk(const os::File& file);

  peers::Peer& peer_;
  const Retention& retention_;
  os::Mapping header_page_;
  os::Mapping first_zone_;
  format::StreamHeader* header_;
  format::StreamFront* front_;
  std::uint64_t serial_;
  os::TablePlace thread_place_{serial_};
  bool is_durable_;
  std::uint32_t generation_ = 0;
  std::array<std::atomic<const os::Mapping*>, format::zone_count> zones_{};
  std::atomic<std::uint64_t> known_size_{0};
  std::atomic<os::Instant> next_check_;
  std::atomic<std::uint64_t> checked_ms_{0};
  os::Inode inode_;
  std::string file_name_;
  std::string path_;
  std::string name_;
  std::shared_ptr<os::PrivateMappings> private_mappings_;
};

/// The byte of a stream's file that administration locks.
inline constexpr std::uint64_t administration_byte = 0;

}  // namespace shmq::log

namespace shmq {
using log::Log;
}  // namespace shmq
