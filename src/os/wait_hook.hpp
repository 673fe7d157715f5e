#pragma once

#include <shmq/wait_hook.hpp>

namespace shmq::os {

/// Asks this thread's WaitHook, and returns how long the wait may go on before it asks again.
/// Throws if the hook ends the wait.
Duration ask_wait_hook();

}  // namespace shmq::os
