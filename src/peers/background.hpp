// Work whose failure must not fail the call that does it. Whatever it leaves undone is repeated by
// a later call, so the failure is only counted in the store file, where `shmq doctor` finds it.
#pragma once

#include <exception>

#include "peers/peer.hpp"

namespace shmq::peers {

/// Leaves out the errors that only say that a rival has deleted the key, the group or the store.
[[gnu::cold]] void count_failure(const Peer& peer, const std::exception& error) noexcept;

/// For work that follows the call's commit. To throw would tell the caller that nothing happened.
template <class Work>
void after_commit(const Peer& peer, Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    count_failure(peer, error);
  }
}

/// For work that the caller has not asked for, such as freeing memory or removing what the dead
/// have left. It may well find the file system full, and that is not counted.
template <class Work>
void do_housekeeping(const Peer& peer, Work work) noexcept {
  after_commit(peer, [&work] {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
    }
  });
}

}  // namespace shmq::peers
