#include "catalog/kept_files.hpp"

#include <algorithm>

#include "catalog/unlink.hpp"
#include "os/failure.hpp"

namespace shmq::catalog {

void keep_file_for_saver(Log& log) noexcept {
  const auto mark = log::awaited_mark(log);
  if (!mark) return;
  log::do_or_end_cut(log, mark->saver, [&] {
    const std::string name = format::kept_file_name(mark->saver, log.header().identity.file);
    // If the log has lost its name already, the peer that removed it has kept the file first.
    link_file(log.peer(), {log.file_name(), log.inode()}, name);
    remove_if_not_kept(log.peer(), name);  // The cut may have ended meanwhile.
  });
}

void remove_if_not_kept(const peers::Peer& peer, const std::string& file_name) {
  const PeerId saver = log::saver_of(peer);
  if (!log::is_saving(peer, saver) || format::peer_in_name(file_name) != saver) {
    peer.directory().unlink(file_name);
  }
}

// Renamers hold a lock, so only one writes here. The name commits with its size.
void keep_name_for_saver(Log& log) noexcept {
  const auto mark = log::awaited_mark(log);
  format::SharedPair& size = log.header().cut.name_size;
  if (!mark || size.low.load(seq_cst) == mark->saver) return;  // SYNC(cut)
  log::do_or_end_cut(log, mark->saver, [&] {
    auto& name = log.front().name_at_cut;
    // If the log has been deleted, the rename fails too.
    if (os::throws(Errc::stream_deleted, [&] { log.preallocate(name, sizeof name); })) return;
    std::ranges::copy(log.name(), name);
    log::set_once(log, size, mark->saver, log.name().size());
  });
}

std::string name_at_cut(const Log& log, PeerId saver) {
  const format::Pair size = log.header().cut.name_size.load();  // SYNC(cut)
  if (size.low != saver) return log.name();  // No rename had begun when the log was opened.
  if (size.high > limits::stream_name_bytes) log.fail_corrupt("its name is too long");
  return {log.front().name_at_cut, size.high};
}

}  // namespace shmq::catalog
