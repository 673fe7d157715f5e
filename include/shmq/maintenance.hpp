// Changing a store as a whole. These take its name as Store::open() does, and throw as
// Observer::open() does. They never wait for a peer, and are thread-safe. A repair on a disk waits
// for its syncs.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/export.hpp>
#include <shmq/observer.hpp>
#include <shmq/options.hpp>

namespace shmq {

/// Carries out the repairs of these findings of Observer::check(). A file that is replaced or set
/// aside stays, as NAME.damaged. Each repair commits by itself, and one that is cut short can be
/// made again. Meanwhile Store::open() fails with Errc::permission_denied, unless only modes are
/// repaired.
///
/// Throws Errc::in_use, having changed nothing, if a repair needs the store to itself or if the
/// findings no longer hold; and Errc::permission_denied for anyone but the store's owner.
SHMQ_API void repair_store(std::string_view name, std::span<const Finding> findings);

enum class RemoveIf : std::uint8_t {
  finished,  ///< No peer is attached, and every entry and element has been consumed.
  always,    ///< Peers then fail with Errc::removed.
};

/// Deletes shmq's own files, and then the directory if that has emptied it. Returns the names of
/// what is left. Throws Errc::in_use, having changed nothing, unless `only_if` holds; and
/// Errc::foreign_file for a directory without shmq's file "store".
SHMQ_API std::vector<std::string> remove_store(std::string_view name,
                                               RemoveIf only_if = RemoveIf::finished);

/// Gives the directory and all of shmq's files in it this mode and group, as if the store had been
/// created so. Peers that are attached keep the access that they have to open files.
SHMQ_API void set_store_access(std::string_view name, const StoreOptions& options);

}  // namespace shmq
