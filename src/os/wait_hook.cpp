#include "os/wait_hook.hpp"

#include <utility>

#include <shmq/error.hpp>

namespace shmq {
namespace {

constinit thread_local WaitHook* newest_hook = nullptr;

}  // namespace

WaitHook::WaitHook() noexcept : outer_(std::exchange(newest_hook, this)) {}

WaitHook::~WaitHook() { newest_hook = outer_; }

Duration os::ask_wait_hook() {
  const Duration next = newest_hook == nullptr ? forever : newest_hook->while_waiting();
  if (next < Duration::zero())
    throw Error(std::make_error_code(std::errc::interrupted), "the wait was interrupted");
  return next;
}

}  // namespace shmq
