// One incarnation of one group, as this process sees it.
//
// A group's block is reused by the next group that takes its index, and nothing is cleared: the
// cursor's epoch and the consumers' generations only ever rise, so all that an old incarnation left
// behind is recognisably dead. Hence a group needs no pin, and a process that was paused across its
// destruction can do no harm.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "format/group.hpp"
#include "format/name.hpp"
#include "log/delivery_table.hpp"
#include "os/failure.hpp"

namespace shmq::group {

using format::Cursor;
using format::Owner;
using log::GroupIndex;

[[gnu::always_inline]] inline Cursor read_cursor(const Log& log, const format::GroupBlock& block) {
  const format::Pair word = block.cursor.load();  // SYNC(cursor)
  const Cursor cursor = Cursor::decode(word);
  log.check(cursor.check(word));
  return cursor;
}

class View {
 public:
  /// Empty if no group has this index.
  static std::optional<View> at(Log& log, GroupIndex index);

  [[nodiscard]] Log& log() const noexcept { return *log_; }
  [[nodiscard]] GroupIndex index() const noexcept { return index_; }
  [[nodiscard]] format::GroupBlock& block() const noexcept { return *block_; }
  [[nodiscard]] std::uint64_t incarnation() const noexcept { return state_ >> 1; }
  /// The result may be another group's name, unless exists() is true afterwards.
  [[nodiscard]] std::string name() const { return read_name(block_->name); }

  [[nodiscard]] bool exists() const noexcept {
    return entry_->state.load(seq_cst) == state_;  // SYNC(group)
  }
  /// Throws Errc::no_such_group. Whatever was read before a check that passes is this group's.
  [[gnu::always_inline]] void check() const {
    if (!exists()) [[unlikely]]
      fail_destroyed();
  }

  /// The cursor, without helping a creation or a move that is under way. For recyclers.
  [[nodiscard, gnu::always_inline]] Cursor raw_cursor() const {
    const Cursor cursor = read_cursor(*log_, *block_);
    check();
    return cursor;
  }
  /// The cursor, at a place that recyclers respect.
  [[nodiscard, gnu::always_inline]] Cursor cursor() const {
    for (;;) {
      const format::Epoch bumped_epoch = block_->bumped_epoch.load(seq_cst);  // SYNC(version)
      const Cursor cursor = raw_cursor();
      if (cursor.epoch == bumped_epoch) [[likely]]
        return cursor;
      bump_versions(cursor.encode(), bumped_epoch);
    }
  }
  [[nodiscard]] bool is_in_epoch(format::Epoch epoch) const noexcept {
    return format::EpochBits::get(block_->cursor.high.load(seq_cst)) == epoch;  // SYNC(cursor)
  }
  [[nodiscard]] bool replace_cursor(const Cursor& expected, const Cursor& desired) const noexcept {
    return block_->cursor.replace(expected.encode(), desired.encode());  // SYNC(cursor)
  }

  /// Entries up to this ID are not delivered. Good if the cursor is then swapped in this epoch.
  [[nodiscard]] Id after(format::Epoch epoch) const noexcept {
    const format::SharedId& id = block_->after[epoch & 1];
    return {id.ms.load(acquire), id.seq.load(acquire)};  // SYNC(cursor)
  }
  /// Nothing from here up has ever been delivered.
  [[nodiscard]] Position reach(const Cursor& cursor) const noexcept {
    return std::max(cursor.next, block_->reach.load(acquire));  // SYNC(cursor)
  }

  [[nodiscard]] format::ConsumerSlot& entry_of(Owner owner) const noexcept {
    return block_->consumers[format::OwnerIndex::get(owner)];
  }
  /// The low word of a consumer's entry in this state.
  [[nodiscard]] std::uint64_t entry_word(format::ConsumerState state, Owner owner) const noexcept {
    return format::ConsumerStateBits::put(static_cast<std::uint8_t>(state)) |
           format::ConsumerGenerationBits::put(format::OwnerGeneration::get(owner)) |
           format::ConsumerIncarnationBits::put(incarnation());
  }
  /// Whether the consumer is live or leaving. Once false, it stays false.
  [[nodiscard]] bool has_consumer(Owner owner) const noexcept {
    return (entry_of(owner).word.low.load(seq_cst) | 1) ==  // SYNC(consumer)
           entry_word(format::ConsumerState::leaving, owner);
  }
  /// Whether the consumer is live. Once false, it stays false.
  [[nodiscard, gnu::always_inline]] bool may_receive(Owner owner) const noexcept {
    return entry_of(owner).word.low.load(seq_cst) ==  // SYNC(consumer)
           entry_word(format::ConsumerState::live, owner);
  }
  /// Tells the workers that an entry has become unowned. Without this they find it within a second.
  void announce_release() const noexcept {
    block_->releases.fetch_add(1, seq_cst);  // SYNC(release)
  }
  /// The owner of this group's pending entries that have no consumer.
  [[nodiscard]] Owner unowned(format::Why why) const noexcept {
    return format::unowned(incarnation(), why);
  }
  /// Whether a pending delivery state with this owner counts. Once false, it stays false.
  [[nodiscard]] bool is_valid_owner(Owner owner) const noexcept {
    return format::is_unowned(owner) ? format::is_unowned_in(incarnation(), owner)
                                     : has_consumer(owner);
  }

 private:
  View(Log& log, GroupIndex index, std::uint64_t state, format::GroupBlock& block) noexcept
      : log_(&log),
        entry_(&log.header().groups[index]),
        block_(&block),
        state_(state),
        index_(index) {}

  void bump_versions(format::Pair word, format::Epoch bumped_epoch) const;
  [[noreturn]] void fail_destroyed() const;

  Log* log_;
  const format::GroupEntry* entry_;
  format::GroupBlock* block_;
  std::uint64_t state_;
  GroupIndex index_;
};

/// Whether `test` holds for any of the stream's groups. One that is destroyed while it is being
/// asked does not count.
template <class Test>
bool any_group(Log& log, Test test) {
  bool found = false;
  for (GroupIndex index = 0; index < limits::groups_per_stream && !found; ++index) {
    os::throws(Errc::no_such_group, [&] {
      if (const auto group = View::at(log, index)) found = test(*group);
    });
  }
  return found;
}

template <class Visit>
void for_each_group(Log& log, Visit visit) {
  any_group(log, [&](const View& group) {
    visit(group);
    return false;
  });
}

format::GroupBlock& block_at(Log& log, std::uint64_t offset);

/// Throws Errc::too_large.
void check_name(const char* kind, std::string_view name, std::size_t limit);

}  // namespace shmq::group
