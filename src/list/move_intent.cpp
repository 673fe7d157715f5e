#include "list/move_intent.hpp"

#include <cstring>

#include "list/helping.hpp"
#include "os/failure.hpp"

namespace shmq::list {
namespace {

using format::MoveIntent;

void add_move_intents(Log& log, std::size_t seen) {
  format::ListHeader& header = header_of(log);
  const auto preallocate = [&](std::size_t count) {
    if (header.move_intents.load(seq_cst) == 0) {  // SYNC(limit): all three.
      header.move_intents.replace(0, log.allocate_extent(format::max_moves * sizeof(MoveIntent)),
                                  seq_cst);
    }
    log.preallocate(header.move_intents.load(seq_cst), count * sizeof(MoveIntent));
  };
  if (!format::grow_table(header.move_limit, seen, format::max_moves, preallocate)) {
    os::fail(Errc::limit_reached, std::to_string(seen) + " moves are in progress on " +
                                      log.title() + ", which is the limit; use fewer movers");
  }
}

void write_name(MoveIntent& move_intent, const Log& other) {
  const std::uint64_t file = other.header().identity.file;
  if (move_intent.file.load(relaxed) == file) return;  // The note is ours.
  const std::string& name = other.name();
  move_intent.file.store(0, relaxed);
  move_intent.name_size.store(name.size(), release);  // SYNC(move): this and the rest.
  for (std::size_t at = 0; at < name.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, name.data() + at, std::min<std::size_t>(8, name.size() - at));
    move_intent.name[at / 8].store(word, release);
  }
  move_intent.file.store(file, release);
}

void finish_in_other(const Log& log, const MoveIntent& move_intent) {
  catalog::OpenLog other;
  do {
    try {
      other.reset();
      other = open_other(log, move_intent);
      if (other) help_finish(*other);
      return;
    } catch (const Error& error) {
      // Nothing can be taken from such a list again, so nothing can be doubled.
      if (error.code() != Errc::stream_deleted && error.code() != Errc::corrupt) throw;
    }
  } while (other && other->is_renamed());
}

// Dying while it holds a dead peer's note leaves that to the next.
bool take_over(Log& log, MoveIntent& move_intent) {
  const PeerId owner = move_intent.owner.load(seq_cst);  // SYNC(move)
  if (owner != 0 && log.peer().is_alive(owner)) return false;
  if (owner != 0) {
    help_finish(log);
    finish_in_other(log, move_intent);
  }
  return move_intent.owner.replace(owner, log.peer().id(), seq_cst);  // SYNC(move)
}

}  // namespace

HeldIntent::HeldIntent(Log& home, const Log& other) {
  const PeerId me = home.peer().id();
  for (;;) {
    const std::span<MoveIntent> table = move_intents(home);
    auto found = std::ranges::find_if(table, [me](MoveIntent& move_intent) {
      return move_intent.owner.load(relaxed) == 0 &&
             move_intent.owner.replace(0, me, seq_cst);  // SYNC(move)
    });
    if (found == table.end()) {
      found = std::ranges::find_if(
          table, [&](MoveIntent& move_intent) { return take_over(home, move_intent); });
    }
    if (found != table.end()) {
      move_intent_ = &*found;
      index_ = static_cast<std::uint32_t>(found - table.begin());
      break;
    }
    add_move_intents(home, table.size());
  }
  aim_at(0);
  write_name(*move_intent_, other);
}

HeldIntent::~HeldIntent() {
  if (move_intent_ != nullptr) move_intent_->owner.store(0, release);  // SYNC(move)
}

void HeldIntent::aim_at(Sequence segment) noexcept {
  move_intent_->segment.store(segment, release);  // SYNC(move)
}

void finish_arrivals(Log& log, std::optional<Sequence> segment) {
  for (const MoveIntent& move_intent : move_intents(log)) {
    if (move_intent.owner.load(seq_cst) == 0) continue;      // SYNC(move)
    const Sequence aim = move_intent.segment.load(acquire);  // SYNC(move)
    if (aim != 0 && aim == segment.value_or(aim)) finish_in_other(log, move_intent);
  }
}

}  // namespace shmq::list
