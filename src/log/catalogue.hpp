// Logs by name: one file each in the store's directory. A key has the same file name whether it is
// a stream or a list, so taking the name decides between them. Inboxes have names of their own.
//
// Creation commits when the finished file gets its name: see peers::PendingFile. Deletion
// commits with a "destroyed" link, so that no add can succeed unseen; if the deleter then dies, the
// next to open or list the name unlinks the file. Nobody waits for a deleter that is paused.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/options.hpp>

#include "log/log.hpp"

namespace shmq::log {

using format::FileKind;

/// A set of names, and the holders for each kind of log in it.
struct Family {
  FileKind kind;  // Any kind of key stands for all of them.
  const Holders& (*holders)(FileKind);
  /// Makes `kind` stand for itself alone. Other kinds then count as absent, since only their own
  /// holders can recover them.
  bool is_exclusive = false;
};

inline FileKind kind_of(const Log& log) noexcept { return log.header().identity.kind; }

/// Throws Errc::too_large.
std::string file_name_for(FileKind kind, std::string_view name);

/// Null if there is no such log.
std::unique_ptr<Log> open_log(peers::Peer& peer, const Family& family, std::string_view name);

/// Does nothing if the name is taken.
void create_log(peers::Peer& peer, FileKind kind, std::string_view name,
                const StreamOptions& options);

/// The names of the files of a family, in no order. Finishes dead peers' unlinking on its way.
std::vector<std::string> log_files(peers::Peer& peer, FileKind kind);
/// For one of those. Null if it has gone.
std::unique_ptr<Log> open_log_file(peers::Peer& peer, const Family& family,
                                   const std::string& file_name);
/// The same, only to read its header: it may be deleted, unrecovered, or in the middle of a rename.
std::unique_ptr<Log> map_log_file(peers::Peer& peer, const Family& family,
                                  const std::string& file_name);
/// Opens each log in turn, in no order.
void for_each_log(peers::Peer& peer, const Family& family, const std::function<void(Log&)>& visit);

/// Whether the log's deletion has been committed, or a rename has ended this handle.
bool is_destroyed(Log& log);

/// False if someone else was first.
bool destroy_log(Log& log);
/// Only if `unwanted` says so, and nothing is added between that call and the commit.
bool destroy_log_if(Log& log, const std::function<bool()>& unwanted);

/// The same, to give the name to another key. The log's sleepers are woken only when this goes, or
/// they would make a new log there first. Dying leaves them to their next tick.
class Eviction {
 public:
  Eviction(Log& log, const std::function<bool()>& unwanted);
  Eviction(const Eviction&) = delete;
  Eviction& operator=(const Eviction&) = delete;
  ~Eviction();

  explicit operator bool() const noexcept { return committed_; }

 private:
  Log& log_;
  bool committed_ = false;
};

/// Unlinks a log's file without looking inside. False if there was none.
bool remove_log_file(peers::Peer& peer, FileKind kind, std::string_view name);
bool unlink_log_file(peers::Peer& peer, const std::string& file_name);

}  // namespace shmq::log
