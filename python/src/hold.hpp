// What keeps entries in place for as long as Python refers to them. The GIL guards all of it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <shmq/entry.hpp>
#include <shmq/worker.hpp>

#include <boost/intrusive/list.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

namespace shmq::python {

/// The entries of one read. A program may collect entries as it would any object, but each read has
/// a pin, of which a stream has few. So among many holds, the older small ones move into private
/// memory, unless a view points into them.
class Hold : public boost::intrusive_ref_counter<Hold, boost::thread_unsafe_counter>,
             public boost::intrusive::list_base_hook<> {
 public:
  using Ref = boost::intrusive_ptr<Hold>;

  /// `stream` tells one stream from another: see PyStream::identity.
  static Ref of(Batch batch, std::size_t stream);
  static Ref of(const std::shared_ptr<const KeptEntry>& kept);
  /// For memory that `owner` keeps. `entries` is empty for a reservation.
  static Ref of(std::shared_ptr<const void> owner, std::span<const Entry> entries);
  static Ref copy_of(std::span<const Entry> entries);
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold();

  [[nodiscard]] std::span<const Entry> entries() const noexcept { return entries_; }
  /// Empty if the entries have moved.
  [[nodiscard]] const Batch& batch() const noexcept { return batch_; }
  /// Zero if it is not known.
  [[nodiscard]] std::size_t stream() const noexcept { return stream_; }
  /// As Batch::map_private(). Null too if the entries are in private memory.
  [[nodiscard]] std::shared_ptr<std::byte> map_private(std::span<const std::byte> bytes) const {
    return source_->map_private(bytes);
  }
  /// Unless they are too large for that, in which case this is fix().
  void move_to_private_memory();
  /// From now on the entries stay where they are.
  void fix() noexcept;

 private:
  Hold() = default;
  Ref enlist();
  void copy_entries();

  Batch batch_;
  const Batch* source_ = &batch_;  // Or the one in `owner_`.
  std::shared_ptr<const void> owner_;
  std::span<const Entry> entries_;
  std::size_t stream_ = 0;
  bool is_fixed_ = false;
};

/// Moves the entries of all holds that are small enough, and that no view points into.
void move_holds_to_private_memory();

// A forked child inherits views but not their pins. So the parent keeps what was held at the fork
// until the child, and any of its own, has exited or executed another program.
void keep_holds_before_fork();
void release_holds_of_exited_children();
void after_fork_in_parent() noexcept;
void after_fork_in_child() noexcept;

}  // namespace shmq::python
