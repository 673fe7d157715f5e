#include "list/move_note.hpp"

#include <cstring>

#include "list/settle.hpp"
#include "os/failure.hpp"

namespace shmq::list {
namespace {

using format::MoveNote;

void add_note(Log& log, std::size_t seen) {
  format::ListHeader& header = header_of(log);
  const auto preallocate = [&](std::size_t count) {
    if (header.notes.load(seq_cst) == 0) {  // SYNC(limit): all three.
      header.notes.replace(0, log.allocate_extent(format::max_notes * sizeof(MoveNote)), seq_cst);
    }
    log.back(header.notes.load(seq_cst), count * sizeof(MoveNote));
  };
  if (!format::grow_table(header.note_limit, seen, format::max_notes, preallocate)) {
    os::fail(Errc::limit_reached, std::to_string(seen) + " moves are in progress on " +
                                      log.title() + ", which is the limit; use fewer movers");
  }
}

void write_name(MoveNote& note, const Log& other) {
  const std::uint64_t file = other.header().identity.file;
  if (note.file.load(relaxed) == file) return;  // The note is ours.
  const std::string& name = other.name();
  note.file.store(0, relaxed);
  note.name_size.store(name.size(), release);  // SYNC(note): this and the rest.
  for (std::size_t at = 0; at < name.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, name.data() + at, std::min<std::size_t>(8, name.size() - at));
    note.name[at / 8].store(word, release);
  }
  note.file.store(file, release);
}

void settle_other(const Log& log, const MoveNote& note) {
  catalog::OpenLog other;
  do {
    try {
      other.reset();
      other = open_other(log, note);
      if (other) settle(*other);
      return;
    } catch (const Error& error) {
      // Nothing can be taken from such a list again, so nothing can be doubled.
      if (error.code() != Errc::stream_deleted && error.code() != Errc::corrupt) throw;
    }
  } while (other && other->is_renamed());
}

// Dying while it holds a dead peer's note leaves that to the next.
bool take_over(Log& log, MoveNote& note) {
  const peers::PeerId owner = note.owner.load(seq_cst);  // SYNC(note)
  if (owner != 0 && log.peer().is_alive(owner)) return false;
  if (owner != 0) {
    settle(log);
    settle_other(log, note);
  }
  return note.owner.replace(owner, log.peer().id(), seq_cst);  // SYNC(note)
}

}  // namespace

Note::Note(Log& home, const Log& other) {
  const peers::PeerId me = home.peer().id();
  for (;;) {
    const std::span<MoveNote> table = notes(home);
    auto found = std::ranges::find_if(table, [me](MoveNote& note) {
      return note.owner.load(relaxed) == 0 && note.owner.replace(0, me, seq_cst);  // SYNC(note)
    });
    if (found == table.end()) {
      found = std::ranges::find_if(table, [&](MoveNote& note) { return take_over(home, note); });
    }
    if (found != table.end()) {
      note_ = &*found;
      index_ = static_cast<std::uint32_t>(found - table.begin());
      break;
    }
    add_note(home, table.size());
  }
  aim_at(0);
  write_name(*note_, other);
}

Note::~Note() {
  if (note_ != nullptr) note_->owner.store(0, release);  // SYNC(note)
}

void Note::aim_at(format::Sequence segment) noexcept {
  note_->segment.store(segment, release);  // SYNC(note)
}

void settle_arrivals(Log& log, std::optional<format::Sequence> segment) {
  for (const MoveNote& note : notes(log)) {
    if (note.owner.load(seq_cst) == 0) continue;              // SYNC(note)
    const format::Sequence aim = note.segment.load(acquire);  // SYNC(note)
    if (aim != 0 && aim == segment.value_or(aim)) settle_other(log, note);
  }
}

}  // namespace shmq::list
