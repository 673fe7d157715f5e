// Deleting a log. The commit is a "destroyed" link, so that no add can succeed unseen. If the
// deleter then dies, the next to open or list the name unlinks the file. Nobody waits for a paused
// deleter.
#pragma once

#include <functional>
#include <string>

#include "log/log.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::catalog {

/// Whether the log's deletion has been committed, or a rename has ended this handle.
bool is_destroyed(Log& log);

/// False if someone else was first.
bool destroy_log(Log& log);

/// Only if `unwanted` says so, and nothing is added between that call and the commit.
bool destroy_log_if(Log& log, const std::function<bool()>& unwanted);

/// Does what follows the commit of a deletion, whoever made that.
void finish_destruction(Log& log);

/// The same, to give the name to another key. The log's sleepers are woken only when this goes, or
/// they would make a new log there first. Dying leaves them to their next tick.
class Eviction : boost::noncopyable {
 public:
  Eviction(Log& log, const std::function<bool()>& unwanted);
  ~Eviction();

  explicit operator bool() const noexcept { return committed_; }

 private:
  Log& log_;
  bool committed_ = false;
};

/// Unlinks a log's file without looking inside. False if there was none.
bool remove_log_file(peers::Peer& peer, FileKind kind, std::string_view name);

bool unlink_log_file(peers::Peer& peer, const std::string& file_name);

}  // namespace shmq::catalog
