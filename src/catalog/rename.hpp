// Giving a key's log another name, in place.
//
// The file has room for two names, and its life says which counts. The renamer, who has the
// strings' turn, writes the other, marks it as proposed, and links the file under it. That link
// decides the matter, and dying before it changes nothing. All the rest is done by whoever opens
// either name:
//  1. A CAS begins the next life. This is the commit, and ends every handle of the last.
//  2. The tail is sealed if anyone has it pinned. An add that has found it in the last life has
//  then
//     landed, or never will.
//  3. The old name is unlinked, and the life marked as settled. Only then is the new name used.
// On a disk each step is synced before the next, whatever the policy.
//
// SYNC(generation): an adder pins the tail and then reads the life. The renamer does the reverse.
#pragma once

#include "log/log.hpp"

#include <functional>

namespace shmq::catalog {

/// Does all that may fail for want of space, and changes nothing that anyone sees.
void propose_name(Log& log, std::string_view name);
/// False if another file has the name.
bool link_proposed_name(Log& log);
/// Whether the life after this handle's has been settled, so that its deletion did not come first.
bool was_renamed_for_good(const Log& log) noexcept;

/// Also true once the handle's life has ended that way. Throws Errc::corrupt.
bool is_being_renamed(const Log& log);
/// Whether the log was opened under the name that an unfinished rename gives or takes.
bool is_open_by_other_name(const Log& log);
/// For a log that has just been opened. False if no rename is under way. Otherwise it takes that a
/// step on, and the name has to be opened again. If the log was opened under its last name, that
/// step is left to `open_present_name`.
bool advance_rename(Log& log, const std::function<void()>& open_present_name);
/// Removes the name that this log was opened under, in a life that has been destroyed.
void unlink_destroyed(const Log& log);

}  // namespace shmq::catalog
