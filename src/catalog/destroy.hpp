// Deleting a log. The commit is a "destroyed" link, so that no add can succeed unseen. If the
// deleter then dies or pauses, the next to open or list the name unlinks the file without waiting.
//
// A stream's companions are deleted after its commit and before its file is unlinked, so whoever
// finishes a dead deleter's work deletes them too. SYNC(companions): a creator makes the companion
// and then looks whether the stream is deleted, and a deleter does the reverse. If the creator dies
// before its look, the next peer to list the keys looks for it: see CompanionIntent.
#pragma once

#include <functional>
#include <string>

#include "log/log.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::catalog {

/// Whether the log's deletion has been committed, or a rename has ended this handle.
bool is_destroyed(Log& log);

/// Unlike is_destroyed(), this is false for a log that has only been renamed.
inline bool is_marked_deleted(const Log& log) noexcept {
  // SYNC(companions)
  return (log.header().generation.load(seq_cst) & format::generation_is_deleted) != 0;
}

/// Deletes the log if `unwanted` says so, and nothing is added between that call and the commit.
bool destroy_log_if(Log& log, const std::function<bool()>& unwanted);
/// False if another peer deleted the log first.
inline bool destroy_log(Log& log) {
  return destroy_log_if(log, [] { return true; });
}

/// Does what follows the commit of a deletion, whoever made that.
void finish_destruction(Log& log);

/// Deletes one of the stream's companions, if `unwanted` holds just before the commit.
void destroy_companion(Log& stream, const std::string& name, const std::function<bool()>& unwanted);
/// Does nothing unless the log is marked as deleted. A failure is counted, and returns false.
bool destroy_companions_if_deleted(Log& log) noexcept;

/// Held while a peer makes a companion. The stream may be deleted meanwhile by a peer that finds no
/// companion yet, so the destructor calls destroy_companions_if_deleted(). Until then the stream's
/// file has a further name, through which a listing makes that call if this peer dies.
class CompanionIntent : boost::noncopyable {
 public:
  /// Throws Errc::stream_deleted if the stream has lost its name.
  explicit CompanionIntent(Log& stream);
  ~CompanionIntent();

 private:
  Log& stream_;
  std::string file_name_;
};

/// Like destroy_log_if(), to give the name to another key. The log's sleepers are woken only by the
/// destructor, or they would make a new log there first. Dying leaves them to their next tick.
class Eviction : boost::noncopyable {
 public:
  Eviction(Log& log, const std::function<bool()>& unwanted);
  ~Eviction();

  explicit operator bool() const noexcept { return committed_; }

 private:
  Log& log_;
  bool committed_ = false;
};

/// Unlinks a log's file whatever it holds, and its companions' if it still names them. False if
/// there was none.
bool unlink_log_file(peers::Peer& peer, const std::string& file_name);
inline bool remove_log_file(peers::Peer& peer, FileKind kind, std::string_view name) {
  return unlink_log_file(peer, format::log_file_name(kind, name));
}

}  // namespace shmq::catalog
