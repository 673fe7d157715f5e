#include "list/move_intent.hpp"

#include "format/name.hpp"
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

void write_name(MoveIntent& intent, const Log& other) {
  const std::uint64_t file = other.header().identity.file;
  if (intent.file.load(relaxed) == file) return;  // Only we write to this intent.
  const std::string& name = other.name();
  intent.file.store(0, relaxed);
  intent.name_size.store(name.size(), release);  // SYNC(move): all three releases.
  format::store_name(intent.name, name);
  intent.file.store(file, release);
}

void finish_in_other(const Log& log, const MoveIntent& intent) {
  catalog::OpenLog other;
  do {
    try {
      other.reset();
      other = open_other(log, intent);
      if (other) help_finish(*other);
      return;
    } catch (const Error& error) {
      // Nothing can be taken from a deleted or corrupt list, so nothing can be doubled.
      if (error.code() != Errc::stream_deleted && error.code() != Errc::corrupt) throw;
    }
  } while (other && other->is_renamed());
}

// Acquires a free intent, or a dead peer's once its move is finished. Dying leaves that to others.
bool take_over(Log& log, MoveIntent& intent) {
  const PeerId owner = intent.owner.load(seq_cst);  // SYNC(move)
  if (owner != 0 && log.peer().is_alive(owner)) return false;
  if (owner != 0) {
    help_finish(log);
    finish_in_other(log, intent);
  }
  return intent.owner.replace(owner, log.peer().id(), seq_cst);  // SYNC(move)
}

}  // namespace

HeldIntent::HeldIntent(Log& home, const Log& other) {
  const PeerId me = home.peer().id();
  for (;;) {
    const std::span<MoveIntent> table = move_intents(home);
    auto found = std::ranges::find_if(table, [me](MoveIntent& intent) {
      return intent.owner.load(relaxed) == 0 && intent.owner.replace(0, me, seq_cst);  // SYNC(move)
    });
    if (found == table.end())
      found = std::ranges::find_if(table, [&](MoveIntent& one) { return take_over(home, one); });
    if (found != table.end()) {
      intent_ = &*found;
      index_ = static_cast<std::uint32_t>(found - table.begin());
      break;
    }
    add_move_intents(home, table.size());
  }
  aim_at(0);
  write_name(*intent_, other);
}

void finish_arrivals(Log& log, std::optional<Sequence> segment) {
  for (const MoveIntent& intent : move_intents(log)) {
    if (intent.owner.load(seq_cst) == 0) continue;      // SYNC(move)
    const Sequence aim = intent.segment.load(acquire);  // SYNC(move)
    if (aim != 0 && aim == segment.value_or(aim)) finish_in_other(log, intent);
  }
}

}  // namespace shmq::list
