// Making a list agree with its records after a reboot or a power loss.
//
// The pushes that survive are a prefix, and each element state is as it was at some moment since
// the last sync. So an element whose removal was not synced may be back, in its old place, and
// every hint that has passed over it is wrong. All hints go, and the removals are counted again.
//
// Lists are recovered one by one. That loses no moved element, by D7 in link.hpp; but one whose
// source was not synced may be in both.
#pragma once

#include "list/element.hpp"

namespace shmq::list {

/// Has no commit of its own, and may be repeated.
void recover(Log& log);

}  // namespace shmq::list
