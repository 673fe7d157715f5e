#include "group/view.hpp"

#include <algorithm>
#include <cstring>

#include "log/recycler.hpp"
#include "log/walker.hpp"
#include "os/failure.hpp"

namespace shmq::group {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

std::uint64_t word_at(std::string_view name, std::size_t offset) noexcept {
  std::uint64_t word = 0;
  std::memcpy(&word, name.data() + offset, std::min(word_bytes, name.size() - offset));
  return word;
}

}  // namespace

format::GroupBlock& block_at(log::Log& log, std::uint64_t offset) {
  if (offset % format::page_bytes != 0) log.fail_corrupt("a group is out of place");
  return *reinterpret_cast<format::GroupBlock*>(log.at(offset, sizeof(format::GroupBlock)));
}

std::optional<View> View::at(log::Log& log, GroupIndex index) {
  const format::GroupEntry& entry = log.header().groups[index];
  const std::uint64_t state = entry.state.load(seq_cst);  // SYNC(group): covers the block too.
  if ((state & format::group_is_live) == 0) return std::nullopt;
  return View(log, index, state, block_at(log, entry.block.load(relaxed)));
}

std::string View::name() const { return read_name(block_->name); }

// The cursor has been set, and a recycler may have judged a segment before it was. Nobody uses the
// new cursor until such verdicts are void, and anyone can void them. A segment that went meanwhile
// went before the group was there, so the cursor moves past it without counting it as missed. A
// count in the owner's bits prevents that move: see EpochStart::keeps_gap, and revival.cpp.
void View::fence(format::Pair word, format::Epoch fenced) const {
  const Cursor cursor = Cursor::decode(word);
  log::fence_recyclers(*log_);
  log::Pin pin(*log_);
  log::Walker walker(pin);
  walker.seek(cursor.next);
  walker.skip_trimmed();
  if (block_->fenced.load(seq_cst) != fenced) return;  // SYNC(fence)
  if (cursor.owner == 0 && walker.position() != cursor.next) {
    static_cast<void>(replace_cursor(cursor, {walker.position(), 0, 0, cursor.epoch}));
  }
  block_->fenced.replace(fenced, cursor.epoch, seq_cst);  // SYNC(fence)
}

void View::fail_destroyed() const {
  os::fail(Errc::no_such_group,
           "this group of " + log_->title() + " was destroyed; ask the stream for it again");
}

void write_name(format::SharedName& shared, std::string_view name) noexcept {
  shared.size.store(name.size(), release);
  for (std::size_t offset = 0; offset < name.size(); offset += word_bytes) {
    shared.words[offset / word_bytes].store(word_at(name, offset), release);
  }
}

std::string read_name(const format::SharedName& shared) {
  std::string name(std::min(shared.size.load(acquire), sizeof shared.words), '\0');
  for (std::size_t offset = 0; offset < name.size(); offset += word_bytes) {
    const std::uint64_t word = shared.words[offset / word_bytes].load(acquire);
    std::memcpy(name.data() + offset, &word, std::min(word_bytes, name.size() - offset));
  }
  return name;
}

bool has_name(const format::SharedName& shared, std::string_view name) noexcept {
  if (name.size() > sizeof shared.words || shared.size.load(acquire) != name.size()) return false;
  for (std::size_t offset = 0; offset < name.size(); offset += word_bytes) {
    if (shared.words[offset / word_bytes].load(acquire) != word_at(name, offset)) return false;
  }
  return true;
}

void check_name(const char* kind, std::string_view name, std::size_t limit) {
  if (name.size() <= limit) return;
  os::fail(Errc::too_large, std::string("a ") + kind + "'s name may have " + std::to_string(limit) +
                                " bytes, not " + std::to_string(name.size()) + "; shorten it");
}

}  // namespace shmq::group
