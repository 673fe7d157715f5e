// This process's attachment to a store, and the only judge of whether another peer is dead.
//
// There is no table of peers to fill up or clean. Each attachment draws an ID that is never drawn
// again and locks the byte at that offset of the store file. Whatever it owns in shared memory
// carries the ID, so anyone can ask the kernel whether the owner still exists. The answer holds
// across PID namespaces, and "dead" never turns back into "alive".
//
// On overlayfs the lock rests on a descriptor, which the host program can close. There the lock is
// checked, by a system call, each time that the ID is used, and a lost one is replaced.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include <shmq/error.hpp>

#include "format/file_names.hpp"
#include "format/store_file.hpp"
#include "format/table.hpp"
#include "os/byte_lock.hpp"
#include "os/directory.hpp"
#include "os/failure.hpp"
#include "os/mapping.hpp"
#include "os/process.hpp"
#include "peers/flusher.hpp"
#include "peers/pending_file.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::peers {

class Peer {
 public:
  /// Opens the store, creating it if absent. The commit point of creation is the naming of the
  /// store file; dying before it leaves at most a directory and a PendingFile.
  Peer(const std::filesystem::path& path, const os::Access& access);

  /// In a forked child the first call attaches afresh, as does the first after the lock was lost.
  [[gnu::always_inline]] PeerId id() {
    if (!is_id_cached()) [[unlikely]]
      return attach();
    return id_.load(relaxed);
  }

  /// False in a child for an ID that its parent drew, and for one whose lock has been lost.
  [[nodiscard, gnu::always_inline]] bool is(PeerId id) const noexcept {
    if (!is_id_cached()) [[unlikely]]
      return holds_lock_of(id);
    return id_.load(relaxed) == id;
  }

  /// After id(): a value that os::incarnation() keeps for as long as that ID is certainly ours.
  /// Zero if only the kernel can tell.
  [[nodiscard]] std::uint32_t incarnation_of_id() const noexcept {
    return incarnation_.load(acquire);  // SYNC(attach)
  }

  /// A system call, unless the ID is ours. A stopped process is alive.
  [[nodiscard]] bool is_alive(PeerId id) const;

  [[nodiscard]] const os::Directory& directory() const noexcept { return directory_; }
  /// The store file. Its doorbells are mapped apart: use doorbell().
  [[nodiscard]] format::StoreFile& shared() const noexcept {
    return *reinterpret_cast<format::StoreFile*>(first_page_.data());
  }
  /// For an index below doorbell_limit().
  [[nodiscard]] format::Doorbell& doorbell(std::uint32_t index) const noexcept {
    return reinterpret_cast<format::StoreFile*>(mapping_.data())->doorbells[index];
  }
  [[nodiscard]] std::uint64_t store_id() const noexcept { return store_id_; }
  /// Zero for a store in memory.
  [[nodiscard]] format::Session session() const noexcept { return session_; }
  [[nodiscard]] bool is_durable() const noexcept { return session_ != 0; }
  /// Syncs the store file, if it is on a disk.
  void sync() const;
  /// The mode and group for new files, which are those of the store file.
  [[nodiscard]] os::Access access() const;

  /// Throws Errc::removed if the store file has lost its name.
  void check_present() const {
    if (file_.status().links == 0) fail_removed();
  }

  /// Starts a file that will appear whole, or not at all.
  [[nodiscard]] PendingFile pending_file() { return {directory_, id(), &shared().pending_files}; }
  /// Unlinks a pending file, unless its maker is alive. Returns whether it did.
  bool remove_if_abandoned(const std::string& file_name) const;
  /// Unlinks all pending files of dead peers. It lists the directory only if there may be any.
  void remove_abandoned_files() const;

  /// For work that follows the call's commit. To throw would tell the caller that nothing
  /// happened. So a failure is only counted in the store file, where `shmq doctor` finds it.
  template <class Work>
  void after_commit(Work work) const noexcept {
    try {
      work();
    } catch (const std::exception& error) {
      count_failure(error);
    }
  }

  /// For work that the caller has not asked for, such as freeing memory or removing what the dead
  /// have left. It may well find the file system full, and that is not counted.
  template <class Work>
  void do_housekeeping(Work work) const noexcept {
    after_commit([&work] { os::throws(Errc::no_space, std::ref(work)); });
  }

  /// Gives about this many bytes of consumed history back to the file system, and returns whether
  /// it freed any. The Store sets it before the peer is shared between threads.
  std::function<bool(std::uint64_t bytes)> free_history;

  /// Takes a name from the strings for a log that is being renamed to it, as long as `is_due`
  /// holds, and gives that name a timer for the log's deadline. The Store sets it, like
  /// `free_history`.
  std::function<void(std::string_view name, const format::Shared<std::uint64_t>& deadline,
                     const std::function<bool()>& is_due)>
      take_name;

  /// Runs `allocate`, which can be repeated, and returns its result. While that finds the file
  /// system full, it frees consumed history in any key.
  template <class Allocate>
  auto with_space(Allocate allocate) const {
    for (std::uint64_t bytes = std::uint64_t{1} << 20;; bytes += std::min(bytes, max_step_bytes)) {
      try {
        return allocate();
      } catch (const Error& error) {
        if (error.code() != Errc::no_space || !free_history || !free_history(bytes)) throw;
      }
    }
  }

  /// Sets a few pages aside, if there is space. Freeing a log's newest segment needs them, and by
  /// then the file system may have none left.
  void keep_reserve() const noexcept;
  void spend_reserve() const;

  /// Other programs can make a page on a disk need space without our knowing: a copy shares the
  /// file's blocks, and a plain read leaves large folios that reach into its holes. If the disk is
  /// nearly full, this undoes both for the store file and returns true. The caller then does the
  /// same for its own file.
  [[nodiscard]] bool guard_if_nearly_full() const;

  [[nodiscard]] Flusher& flusher() noexcept { return flusher_; }

  /// How many doorbells may be touched.
  [[nodiscard]] std::uint32_t doorbell_limit();
  /// Doubles the number of doorbells, of which the caller has seen `seen`.
  void add_doorbells(std::uint32_t seen);

 private:
  static constexpr std::uint64_t max_step_bytes = std::uint64_t{64} << 20;

  struct Attachment {
    PeerId id;
    std::unique_ptr<os::ByteLock> lock;
    Attachment* older;  // Kept, since other threads may still be reading it.
  };
  struct Attachments : boost::noncopyable {
    Attachments() = default;
    ~Attachments() {
      for (Attachment* next = newest.load(relaxed); next != nullptr;) {  // No thread is left.
        delete std::exchange(next, next->older);
      }
    }

    std::atomic<Attachment*> newest{nullptr};
  };

  [[nodiscard, gnu::always_inline]] bool is_id_cached() const noexcept {
    return incarnation_.load(format::acquire) == os::incarnation();  // SYNC(attach)
  }
  [[nodiscard]] std::unique_ptr<Attachment> draw_id() const;
  PeerId attach();
  [[nodiscard]] bool holds_lock_of(PeerId id) const noexcept;
  void restore_allocation() const;
  void join_session();
  [[gnu::cold]] void count_failure(const std::exception& error) const noexcept;
  [[noreturn]] void fail_removed() const;

  os::Directory directory_;
  os::File file_;  // Has no peer's lock, so that it sees this process's own too.
  std::uint64_t store_id_;
  os::Mapping first_page_;
  os::Mapping mapping_;  // Guarded, so its own first page cannot be touched.
  format::Session session_ = 0;
  std::atomic<std::uint32_t> checked_doorbells_{format::first_doorbells};

  Attachments attachments_;
  // The newest attachment's ID and incarnation, unless its lock rests on a descriptor.
  std::atomic<PeerId> id_{0};
  std::atomic<std::uint32_t> incarnation_{0};

  Flusher flusher_;  // Last, since its thread uses the rest.
};

/// For messages: "process 1234".
std::string describe(PeerId id);

}  // namespace shmq::peers
