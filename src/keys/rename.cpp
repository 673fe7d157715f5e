#include "keys/rename.hpp"

#include "catalog/rename.hpp"
#include "keys/key_writer.hpp"
#include "os/failure.hpp"

namespace shmq::keys {
namespace {

class Renaming {
 public:
  Renaming(Keyspace& keyspace, KeyWriter& writer, std::string_view from,
           std::string_view to) noexcept
      : keyspace_(keyspace), writer_(writer), from_(from), to_(to) {}

  bool run() {
    for (;;) {
      const std::optional<Record> string = writer_.consider(from_);
      const auto log = string ? nullptr : open_key_log(keyspace_, from_);
      // A source that went after the target was destroyed counts as gone after the rename.
      if (!string && !(log && exists(*log))) return evicted_.kind.has_value();
      if (from_ == to_) return true;
      if (string ? move_string(*string) : move_log(*log)) {
        emit_events(string ? FileKind::strings : log->kind());
        keyspace_.peer.after_commit([&] { review_timer(keyspace_, writer_, from_); });
        keyspace_.peer.after_commit([&] { review_timer(keyspace_, writer_, to_); });
        return true;
      }
    }
  }

 private:
  // move_string(), move_log() and take_name() return false if the rename must be tried again.
  bool move_string(const Record& source) {
    Occupant occupant(keyspace_, writer_, to_, evicted_);
    replaced_ = occupant.former.kind;
    const Record moved{.name = to_, .value = source.value, .deadline = source.deadline};
    return writer_.make_room(moved) && occupant.evict_log() && writer_.put(moved, &source);
  }

  bool move_log(Log& source) {
    bool is_linked = false;
    os::throws(Errc::stream_deleted, [&] {
      // The deadline cannot come nearer while we hold the writer lock.
      if (const DeadlineMs deadline = deadline_of(source)) ensure_timer(writer_, to_, deadline);
      catalog::propose_name(source, to_);
      is_linked = take_name(source);
    });
    if (!is_linked) return false;
    // Opening the names finishes the rename, or else the deletion that has come between.
    for (const std::string_view name : {to_, from_}) open_key_log(keyspace_, name);
    return catalog::was_renamed_for_good(source);
  }

  bool take_name(Log& source) {
    Occupant occupant(keyspace_, writer_, to_, evicted_);
    replaced_ = occupant.former.kind;
    if (occupant.string) {
      writer_.erase(*occupant.string);
      evicted_ = occupant.former;
    }
    // After a power loss, the link must find its timer, and no string in its way.
    sync_strings(keyspace_.strings);
    return occupant.evict_log() && catalog::link_proposed_name(source);
  }

  void emit_events(FileKind kind) const {
    const Events& events = keyspace_.events;
    events.emit(EventClass::new_key, "new", to_);
    events.emit(EventClass::generic, "rename_from", from_);
    events.emit(EventClass::generic, "rename_to", to_);
    if (replaced_) events.emit(EventClass::overwritten, "overwritten", to_);
    if (replaced_.value_or(kind) != kind)
      events.emit(EventClass::type_changed, "type_changed", to_);
  }

  Keyspace& keyspace_;
  KeyWriter& writer_;
  std::string_view from_;
  std::string_view to_;
  Former evicted_;
  std::optional<FileKind> replaced_;
};

}  // namespace

bool rename(Keyspace& keyspace, std::string_view from, std::string_view to) {
  return with_writer_lock(
      keyspace, [&](KeyWriter& writer) { return Renaming(keyspace, writer, from, to).run(); });
}

}  // namespace shmq::keys
