// A memory barrier on every processor, made by one rare caller, so that the frequent other side of
// a synchronisation needs only a compiler barrier. It is Linux's membarrier().
#pragma once

namespace shmq::os {

/// Subjects this process to global_barrier(). False if the kernel or a sandbox refuses. In a
/// process with several threads, the first call takes some milliseconds.
[[nodiscard]] bool accept_global_barriers() noexcept;

/// Acts as a full barrier in each thread of every process that has accepted it, at whatever
/// instruction that thread has reached. It waits for no thread. False if it was refused.
[[nodiscard]] bool global_barrier() noexcept;

}  // namespace shmq::os
