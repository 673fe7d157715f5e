// The open file of a stream, a list or an inbox: its mappings, its pages, and whether it is there.
//
// No descriptor is kept, since a process may hold 10,000 streams open. The rare calls that need one
// reopen the file by name.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>

#include <shmq/error.hpp>
#include <shmq/id.hpp>

#include "format/key_events.hpp"
#include "format/stream_file.hpp"
#include "os/clock.hpp"
#include "peers/peer.hpp"

namespace shmq::log {

using format::acq_rel;
using format::acquire;
using format::Position;
using format::relaxed;
using format::release;
using format::SegmentRef;
using format::seq_cst;
using format::Sequence;

class Log;
class Segment;

/// What a log has been through that is being recovered.
enum class Past : std::uint8_t {
  power_loss,  ///< Or a clean reboot, which cannot be told from one.
  memory,      ///< It has been copied to the disk from a store in memory.
};

/// Those whose unfinished work keeps a segment from being recycled: a stream's groups, or a list's
/// elements.
class Holders {
 public:
  /// Whether there is a group, and every group has finished with this sealed segment.
  [[nodiscard]] virtual bool have_consumed(const Segment& segment) const = 0;
  /// Whether any entry of it is delivered and not acknowledged.
  [[nodiscard]] virtual bool have_pending(const Segment& segment) const = 0;
  /// Whether they have dealt with the first `count` entries of a segment, sealed or not, apart from
  /// `most` that they still hold. False if there is no group. Only an estimate.
  [[nodiscard]] virtual bool hold_at_most(const Segment& segment, std::uint32_t count,
                                          std::uint32_t most) const = 0;
  /// Who holds it and what would free it, for the "full" error.
  [[nodiscard]] virtual std::string explain(const Segment& segment) const = 0;
  /// Brings their cells into line with the entries that have survived: see recovery.hpp.
  virtual void recover(Log& /*log*/, Past /*past*/) const {}
  /// Writes down whatever recovery would need, and a peer that died has left undone.
  virtual void before_sync(Log& /*log*/) const {}
  /// For a sealed segment that is about to retire, and may yet stay. Returns whether that could
  /// drop pending entries; whoever retires it then calls after_dropping(), with it still pinned.
  [[nodiscard]] virtual bool before_retiring(const Segment& /*segment*/) const { return false; }
  virtual void after_dropping(const Segment& /*segment*/) const {}
  /// The last chance to read the log, which may yet stay.
  virtual void before_destruction(Log& /*log*/) const {}
  /// The trim after an add, if its References are not `keep`.
  virtual void trim(Log& /*log*/, const TrimOptions& /*options*/) const {}

 protected:
  Holders() = default;
  Holders(const Holders&) = default;
  Holders& operator=(const Holders&) = default;
  ~Holders() = default;
};

class Log {
 public:
  Log(peers::Peer& peer, const Holders& holders, const os::File& file, std::string file_name);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  [[nodiscard]] peers::Peer& peer() const noexcept { return peer_; }
  [[nodiscard]] const Holders& holders() const noexcept { return holders_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// The life that this handle belongs to, and the name that the file holds for one.
  [[nodiscard]] std::uint32_t life() const noexcept { return life_; }
  [[nodiscard]] std::string name_in(std::uint32_t life) const;
  /// Differs from that of every other Log that this process has had. Never zero.
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }
  /// For messages: `stream "orders"`.
  [[nodiscard]] std::string title() const;
  /// Whether it is a key of a store on a disk.
  [[nodiscard]] bool is_durable() const noexcept { return is_durable_; }
  [[nodiscard]] bool needs_recovery() const noexcept {
    return is_durable_ &&
           header().durability.session.load(seq_cst) != peer_.session();  // SYNC(session)
  }

  /// Its `header` cannot be touched through it: see os::Mapping::Start.
  [[nodiscard]] format::StreamFront& front() const noexcept { return *front_; }
  [[nodiscard]] format::StreamHeader& header() const noexcept { return *header_; }

  /// The mapped address of an extent that shared bytes claim to exist. Throws Errc::corrupt unless
  /// it lies in the file.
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

  /// A range of the file that nobody else has. Dying before it is recorded somewhere skips those
  /// offsets, which take no memory.
  [[nodiscard]] std::uint64_t allocate_extent(std::uint64_t size);
  /// On a full file system, consumed history in any key gives way to these two, but not the third.
  void back(std::uint64_t offset, std::uint64_t size);
  void back(const void* in_front, std::uint64_t size);
  void back_from_free_space(std::uint64_t offset, std::uint64_t size);
  void punch(std::uint64_t offset, std::uint64_t size);
  [[nodiscard]] std::uint64_t memory_bytes() const;

  /// The value of a table's limit word, checked.
  [[nodiscard, gnu::always_inline]] std::uint32_t limit(const format::Shared<std::uint32_t>& word,
                                                        std::size_t most) const {
    const std::uint32_t limit = word.load(seq_cst);  // SYNC(limit)
    if (limit == 0 || limit > most) [[unlikely]]
      fail_corrupt("a table has an impossible size");
    return limit;
  }

  /// Throws Errc::stream_deleted, also if it has been renamed. Costs one shared load.
  [[gnu::always_inline]] void check_not_deleted() const {
    if (header().life.load(seq_cst) != life_) [[unlikely]]
      fail_deleted();  // SYNC(wake)
  }
  [[nodiscard]] bool is_renamed() const noexcept {
    return (header().life.load(seq_cst) & ~format::life_is_over) != life_;  // SYNC(life)
  }
  /// For whoever has seen or made a "destroyed" link.
  void mark_deleted() const noexcept {
    header().life.fetch_or(format::life_is_over, seq_cst);  // SYNC(wake)
  }
  /// Whether the key's deadline has passed. Once true, it stays so.
  [[nodiscard]] bool has_expired() const noexcept {
    return header().deadline.load(seq_cst) != 0 && settle_deadline();  // SYNC(expiry)
  }
  /// Throws the same if it has expired. About once a second it also does the store's chores, and
  /// asks the kernel whether to throw Errc::removed.
  [[gnu::always_inline]] void check_usable() {
    check_not_deleted();
    if (has_expired()) [[unlikely]]
      fail_deleted();
    if (os::coarse_now() >= next_check_.load(relaxed)) [[unlikely]]
      check_present();
  }
  /// The same for a caller that has just read the wall clock, and so can spare another reading.
  [[gnu::always_inline]] void check_usable(std::uint64_t wall_ms) {
    check_not_deleted();
    if (wall_ms != checked_ms_.load(relaxed)) [[unlikely]] {  // Like next_check_, only a timer.
      check_usable();
      checked_ms_.store(wall_ms, relaxed);
    }
  }
  /// When a sleeper must wake to call check_usable(). Ask after enlisting, since a nearer deadline
  /// rings those that have.
  [[nodiscard]] os::Instant next_tick() const noexcept;
  [[nodiscard]] bool is_linked() const { return peer_.directory().holds(file_name_, inode_); }

  /// Whether this is a stream, and the store has chosen the key events of streams.
  [[nodiscard, gnu::always_inline]] bool has_events() const noexcept {
    constexpr auto wanted = static_cast<std::uint32_t>(format::EventClass::stream);
    return (events_.load(relaxed) & wanted) != 0;  // A setting that guards no other data.
  }
  /// After a commit: publishes such an event.
  [[gnu::always_inline]] void emit(const char* event) const noexcept {
    if (has_events()) [[unlikely]]
      publish_event(event);
  }

  /// Null unless it is durable.
  [[nodiscard]] const auto& flush_request() const noexcept { return flush_request_; }
  /// For a write that fails for lack of room, of spare segments or of space.
  void count_refusal() const noexcept { header().refused.fetch_add(1, relaxed); }  // Only for show.

  /// Waits for the administration lock.
  [[nodiscard]] std::unique_ptr<os::ByteLock> lock() const;
  [[nodiscard]] const std::string& file_name() const noexcept { return file_name_; }
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] os::File reopen() const;
  [[nodiscard]] os::Inode inode() const noexcept { return inode_; }

  [[noreturn]] void fail_corrupt(const char* fault) const;
  [[noreturn]] void fail_deleted() const;
  /// For when its name no longer leads to the file.
  [[noreturn]] void fail_gone() const;

 private:
  std::byte* map(std::uint64_t offset, std::uint64_t size);
  [[nodiscard]] bool settle_deadline() const noexcept;
  [[gnu::cold]] void publish_event(const char* event) const noexcept;
  void check_present();
  void guard_against_full_disk(const os::File& file);

  peers::Peer& peer_;
  const Holders& holders_;
  os::Mapping header_page_;
  os::Mapping first_zone_;
  format::StreamHeader* header_;
  format::StreamFront* front_;
  const format::Shared<std::uint32_t>& events_;
  std::uint64_t serial_;
  bool is_durable_;
  std::uint32_t life_ = 0;
  std::array<std::atomic<const os::Mapping*>, format::zone_count> zones_{};
  std::atomic<std::uint64_t> known_size_{0};
  std::atomic<os::Instant> next_check_;
  std::atomic<std::uint64_t> checked_ms_{0};
  os::Inode inode_;
  std::string file_name_;
  std::string path_;
  std::string name_;
  std::shared_ptr<peers::FlushRequest> flush_request_;
};

/// The byte of a stream's file that administration locks.
inline constexpr std::uint64_t administration_byte = 0;

/// Whether a write that throws this has been refused for lack of memory, pins or segment slots.
inline bool is_lack_of_room(const Error& error) noexcept {
  return error.code() == Errc::no_space || error.code() == Errc::pinned ||
         error.code() == Errc::limit_reached;
}

}  // namespace shmq::log
