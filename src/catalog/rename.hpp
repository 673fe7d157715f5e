// Giving a key's log another name, in place.
//
// The file has space for two names, and its name generation says which counts. The renamer, who
// holds the store's lock for renamers, writes the other name, marks it as proposed, and links the
// file under it. That link decides the rename, and dying before it changes nothing. All the rest is
// done by whoever opens either name:
//  1. A CAS begins the next generation. This is the commit, and ends every handle of the last.
//  2. The tail is sealed if anyone has it pinned. An add that found the tail in the last generation
//     has then committed, or never will.
//  3. A string that has the new name is removed. The old name is unlinked, and the rename marked as
//     complete. Only then is the new name used.
// On a disk each step is synced before the next, whatever the policy.
//
// SYNC(generation): an add pins the tail and then reads the generation; a renamer does the reverse.
#pragma once

#include <functional>

#include "log/log.hpp"

namespace shmq::catalog {

/// Does all that may fail for want of space, and changes nothing that anyone sees.
void propose_name(Log& log, std::string_view name);
/// False if another file has the name.
bool link_proposed_name(Log& log);
/// Whether the rename that ended this handle is complete, so that no deletion came first.
bool was_renamed_for_good(const Log& log) noexcept;

/// Also true once a rename has ended this handle. Throws Errc::corrupt.
bool is_being_renamed(const Log& log);
/// Whether the log was opened under the name that an unfinished rename gives or takes.
bool is_open_by_other_name(const Log& log);
/// For a log that has just been opened. False if no rename is under way. Otherwise it advances the
/// rename by a step, and the name has to be opened again. If the log was opened under its last
/// name, that step is left to `open_present_name`.
bool advance_rename(Log& log, const std::function<void()>& open_present_name);
/// Removes the name that a deleted log was opened under.
void unlink_destroyed(const Log& log);

}  // namespace shmq::catalog
