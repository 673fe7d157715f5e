// Joining and leaving a group.
//
// A consumer's entries are given up with it, so none may reach it afterwards, although it may be
// paused just short of the CAS of a read or a claim. A deletion therefore takes three steps:
//  1. The entry goes from live to leaving. From here on the consumer starts no read or claim.
//  2. The cursor and every wanted cell are changed, so that those under way fail.
//  3. The entry stops being the consumer's: the commit. Its cells now count as acknowledged.
// If the deleter dies after step 1, the entries stay pending until the next use of the name, which
// does the other two.
#pragma once

#include <string>
#include <string_view>

#include "group/open_grant.hpp"
#include "group/roster.hpp"
#include "log/walker.hpp"

namespace shmq::group {

/// What a consumer remembers between calls. All but the first two only save work.
struct Member {
  std::string name;
  Owner owner = 0;
  log::Place to_read;
  log::Place to_acknowledge;
  OpenGrant grant;
};

/// The consumer of this name, made if absent.
Admission join(const View& group, std::string_view name);

/// Makes the consumer anew if it has been deleted. False if it had to.
inline bool stay_joined(const View& group, Member& member) {
  if (group.may_receive(member.owner)) [[likely]]
    return true;
  member.owner = join(group, member.name).owner;
  return false;
}

/// Returns how many entries it had pending.
std::uint64_t delete_consumer(const View& group, std::string_view name);

}  // namespace shmq::group
