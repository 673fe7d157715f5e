#pragma once

#include <functional>
#include <thread>

namespace shmq::os {

/// Starts a thread with every signal blocked, so that it takes none that was meant for the host.
/// The name, of at most 15 bytes, is what tools such as top show.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace shmq::os
