#include "keys/rename.hpp"

#include "catalog/rename.hpp"
#include "keys/key_writer.hpp"
#include "os/byte_lock.hpp"
#include "os/failure.hpp"

namespace shmq::keys {
namespace {

class Renaming {
 public:
  Renaming(Keyspace& keyspace, std::string_view from, std::string_view to,
           IfTaken if_taken) noexcept
      : keyspace_(keyspace), from_(from), to_(to), if_taken_(if_taken) {}

  Renamed run() {
    for (;;) {
      if (const Renamed moved = move_string(); moved != Renamed::no_such_key) return moved;
      // Two renames that each destroyed the other's source would lose both keys.
      if (!lock_ && open_key_log(keyspace_, from_)) take_lock();
      const auto log = lock_ ? open_key_log(keyspace_, from_) : nullptr;
      if (log && exists(*log)) {
        if (const auto result = move_log(*log)) return *result;
      } else if (!FoundString(keyspace_, from_)) {
        // A source that went after the target was destroyed counts as gone after the rename.
        return evicted_ ? Renamed::done : Renamed::no_such_key;
      }
    }
  }

 private:
  void take_lock() {
    const os::Directory& directory = keyspace_.peer.directory();
    if (const auto store = directory.open(format::store_file_name)) {
      lock_ = os::ByteLock::take(directory, format::store_file_name, store->status().inode,
                                 format::renamer_byte);
    }
    if (!lock_) os::fail(Errc::removed, directory.label() + " was removed during the rename");
  }

  [[nodiscard]] Renamed onto_itself() const noexcept {
    return if_taken_ == IfTaken::refuse ? Renamed::name_taken : Renamed::done;
  }

  // Renamed::no_such_key says only that the caller must look for the source again.
  Renamed move_string() {
    Renamed result{};
    KeyWriter writer(keyspace_, KeyWriter::Creates::no);
    do {
      const Record source = writer.read(from_);
      result = source ? onto_itself() : Renamed::no_such_key;
      if (!source || from_ == to_) continue;
      const Occupant target = writer.look_up(to_);
      if (target.kind && if_taken_ == IfTaken::refuse) {
        // The key in the way may be the source, which a rival has just renamed.
        if (!writer.are_reads_current()) result = Renamed::no_such_key;
        continue;
      }
      if (target.is_log && !lock_) take_lock();
      result = Renamed::done;
      writer.remove(0);
      writer.put(writer.checked_value(source), source.deadline(), 1);
      emit_events(writer, FileKind::strings, target.kind);
    } while (!writer.commit());
    if (const auto kind = writer.evicted_kind()) evicted_ = kind;
    return result;
  }

  // Empty if the rename must be tried again.
  std::optional<Renamed> move_log(Log& source) {
    if (from_ == to_) return onto_itself();
    const bool has_string = static_cast<bool>(FoundString(keyspace_, to_));
    const auto target = has_string ? nullptr : open_key_log(keyspace_, to_);
    const bool has_log = target && exists(*target);
    if ((has_string || has_log) && if_taken_ == IfTaken::refuse) {
      // The source may have gone before the other key came.
      if (!exists(source) || catalog::is_destroyed(source)) return std::nullopt;
      return Renamed::name_taken;
    }

    bool is_linked = false;
    const PendingTimer timer(keyspace_, to_, deadline_of(source));
    os::throws(Errc::stream_deleted, [&] {
      catalog::propose_name(source, to_);
      std::optional<catalog::Eviction> eviction;
      if (target && !eviction.emplace(*target, [&] { return has_log || !exists(*target); })) return;
      if (has_log) evicted_ = target->kind();
      is_linked = catalog::link_proposed_name(source);
    });
    if (!is_linked) return std::nullopt;
    // Opening the names finishes the rename, or else the deletion that has come between.
    for (const std::string_view name : {to_, from_}) open_key_log(keyspace_, name);
    if (!catalog::was_renamed_for_good(source)) return std::nullopt;
    emit_events(keyspace_.events, source.kind(), has_string ? FileKind::strings : evicted_);
    for (const std::string_view name : {to_, from_}) drop_timer(keyspace_, name);
    return Renamed::done;
  }

  template <class Emitter>
  void emit_events(Emitter& events, FileKind kind, std::optional<FileKind> replaced) const {
    events.emit(EventClass::new_key, "new", to_);
    events.emit(EventClass::generic, "rename_from", from_);
    events.emit(EventClass::generic, "rename_to", to_);
    if (replaced) events.emit(EventClass::overwritten, "overwritten", to_);
    if (replaced.value_or(kind) != kind) events.emit(EventClass::type_changed, "type_changed", to_);
  }

  Keyspace& keyspace_;
  std::string_view from_;
  std::string_view to_;
  IfTaken if_taken_;
  std::unique_ptr<os::ByteLock> lock_;
  std::optional<FileKind> evicted_;
};

}  // namespace

Renamed rename(Keyspace& keyspace, std::string_view from, std::string_view to, IfTaken if_taken) {
  return Renaming(keyspace, from, to, if_taken).run();
}

}  // namespace shmq::keys
