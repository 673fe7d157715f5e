#include "group/view.hpp"

#include "log/recycler.hpp"
#include "log/walker.hpp"

namespace shmq::group {

format::GroupBlock& block_at(Log& log, std::uint64_t offset) {
  if (offset % page_bytes != 0) log.fail_corrupt("a group is out of place");
  return *reinterpret_cast<format::GroupBlock*>(log.at(offset, sizeof(format::GroupBlock)));
}

std::optional<View> View::at(Log& log, GroupIndex index) {
  const format::GroupEntry& entry = log.header().groups[index];
  const std::uint64_t state = entry.state.load(seq_cst);  // SYNC(group): covers the block too.
  if ((state & format::group_is_live) == 0) return std::nullopt;
  return View(log, index, state, block_at(log, entry.block.load(relaxed)));
}

// The cursor has been set, and a recycler may have judged a segment before that. No peer uses the
// new cursor until the version bump has voided such verdicts, and any peer can do the bump. A
// segment that retired meanwhile did so before the group was there, so the cursor moves past it
// without counting it as missed. A count in the owner's bits prevents that move: see
// EpochStart::keeps_gap, and revival.cpp.
void View::bump_versions(format::Pair word, format::Epoch bumped_epoch) const {
  const Cursor cursor = Cursor::decode(word);
  log::bump_slot_versions(*log_);
  log::Pin pin(*log_);
  log::Walker walker(pin);
  walker.seek(cursor.next);
  walker.skip_trimmed();
  if (block_->bumped_epoch.load(seq_cst) != bumped_epoch) return;  // SYNC(version)
  if (cursor.owner == 0 && walker.position() != cursor.next) {
    static_cast<void>(replace_cursor(cursor, {walker.position(), 0, 0, cursor.epoch}));
  }
  block_->bumped_epoch.replace(bumped_epoch, cursor.epoch, seq_cst);  // SYNC(version)
}

void View::fail_destroyed() const {
  os::fail(Errc::no_such_group,
           "this group of " + log_->title() + " was destroyed; ask the stream for it again");
}

void check_name(const char* kind, std::string_view name, std::size_t limit) {
  if (name.size() > limit)
    os::fail_too_long(std::string("a ") + kind + "'s name", name.size(), limit);
}

}  // namespace shmq::group
