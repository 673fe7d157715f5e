#include "keys/rename.hpp"

#include "catalog/rename.hpp"
#include "keys/turn.hpp"

namespace shmq::keys {
namespace {

class Renaming {
 public:
  Renaming(Space& space, Turn& turn, std::string_view from, std::string_view to) noexcept
      : space_(space), turn_(turn), from_(from), to_(to) {}

  bool run() {
    for (;;) {
      const std::optional<Record> string = turn_.consider(from_);
      const auto log = string ? nullptr : open_key_log(space_, from_);
      // If it has gone since the target was destroyed, that is as if it had gone after the rename.
      if (!string && !(log && exists(*log))) return evicted_.kind.has_value();
      if (from_ == to_) return true;
      if (string ? move_string(*string) : move_log(*log)) {
        tell(string ? FileKind::strings : log->kind());
        space_.peer.after_commit([&] { review_timer(space_, turn_, from_); });
        space_.peer.after_commit([&] { review_timer(space_, turn_, to_); });
        return true;
      }
    }
  }

 private:
  // These return false to be tried again.

  bool move_string(const Record& source) {
    Occupant occupant(space_, turn_, to_, evicted_);
    replaced_ = occupant.former.kind;
    const Record moved{.name = to_, .value = source.value, .deadline = source.deadline};
    return turn_.make_room(moved) && occupant.evict_log() && turn_.put(moved, &source);
  }

  bool move_log(log::Log& source) {
    try {
      // It cannot come nearer during the turn.
      if (const DeadlineMs deadline = deadline_of(source)) ensure_timer(turn_, to_, deadline);
      catalog::propose_name(source, to_);
      if (!take_name(source)) return false;
    } catch (const Error& error) {
      if (error.code() != Errc::stream_deleted) throw;
      return false;
    }
    // Opening the names finishes the rename, or else the deletion that has come between.
    for (const std::string_view name : {to_, from_}) open_key_log(space_, name);
    return catalog::was_renamed_for_good(source);
  }

  bool take_name(log::Log& source) {
    Occupant occupant(space_, turn_, to_, evicted_);
    replaced_ = occupant.former.kind;
    if (occupant.string) {
      turn_.erase(*occupant.string);
      evicted_ = occupant.former;
    }
    // After a power loss, the link must find its timer, and no string in its way.
    sync_strings(space_.strings);
    return occupant.evict_log() && catalog::link_proposed_name(source);
  }

  void tell(FileKind kind) const {
    const Events& events = space_.events;
    events.emit(EventClass::new_key, "new", to_);
    events.emit(EventClass::generic, "rename_from", from_);
    events.emit(EventClass::generic, "rename_to", to_);
    if (replaced_) events.emit(EventClass::overwritten, "overwritten", to_);
    if (replaced_.value_or(kind) != kind)
      events.emit(EventClass::type_changed, "type_changed", to_);
  }

  Space& space_;
  Turn& turn_;
  std::string_view from_;
  std::string_view to_;
  Former evicted_;
  std::optional<FileKind> replaced_;
};

}  // namespace

bool rename(Space& space, std::string_view from, std::string_view to) {
  return in_turn(space, [&](Turn& turn) { return Renaming(space, turn, from, to).run(); });
}

}  // namespace shmq::keys
